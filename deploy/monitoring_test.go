package deploy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"hunch/engine"
	"hunch/internal/model/modeltest"
	"hunch/server"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

// queries returns those of the board, as Grafana would fill them in, and those of the alerts without their thresholds.
func queries(t *testing.T) (all []string) {
	var board struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal(read(t, "grafana/hunch.json"), &board))
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			all = append(all, strings.NewReplacer("$model", ".*", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	var alerts struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	must(t, yaml.Unmarshal(read(t, "alerts.yml"), &alerts))
	for _, rule := range alerts.Groups[0].Rules {
		all = append(all, regexp.MustCompile(` [<>] [\d.]+$`).ReplaceAllString(rule.Expr, ""))
	}
	return all
}

// startBusyServer returns the address of a server that has requests until the test ends.
func startBusyServer(t *testing.T) string {
	model := modeltest.Write(t, "llama", modeltest.Options{})
	e, err := engine.Open(t.Context(), engine.Options{
		Model: model, Device: "cpu", MaxModelLen: 256, MaxNumSeqs: 4,
		Speculation: engine.Speculation{Model: model, Tokens: 2, Policy: "fixed"},
	})
	must(t, err)
	site := httptest.NewServer(server.New(e, server.Options{}))
	var load sync.WaitGroup
	load.Go(func() {
		for t.Context().Err() == nil {
			reply, err := http.Post(site.URL+"/v1/completions", "", strings.NewReader(`{"prompt":"Q","n":2}`))
			if err != nil {
				t.Error(err)
				return
			}
			reply.Body.Close()
		}
	})
	t.Cleanup(func() {
		load.Wait()
		site.Close()
		e.Close()
	})
	return site.Listener.Addr().String()
}

// startPrometheus runs it with the deployed configuration and rules, but for the target and a shorter interval.
func startPrometheus(t *testing.T, program, target string) (address string) {
	dir := t.TempDir()
	config := strings.NewReplacer("hunch:8000", target, "scrape_interval: 5s", "scrape_interval: 1s").
		Replace(string(read(t, "prometheus.yml")))
	must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "alerts.yml"), read(t, "alerts.yml"), 0o600))

	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address = free.Addr().String()
	must(t, free.Close())

	cmd := exec.CommandContext(t.Context(), program, "--config.file=prometheus.yml", "--storage.tsdb.path=data",
		"--web.listen-address="+address, "--log.level=error")
	cmd.Dir, cmd.Stderr = dir, t.Output()
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // It is killed, which is an error.
	return address
}

func hasData(ctx context.Context, prometheus, query string) error {
	address := "http://" + prometheus + "/api/v1/query?query=" + url.QueryEscape(query)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var reply struct {
		Error string
		Data  struct{ Result []struct{ Value [2]any } }
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return err
	}
	for _, series := range reply.Data.Result {
		if series.Value[1] != "NaN" {
			return nil
		}
	}
	return fmt.Errorf("no data %s", reply.Error)
}

func TestEveryQueryHasData(t *testing.T) {
	program, err := exec.LookPath("prometheus")
	if err != nil {
		t.Skip("needs prometheus on the PATH")
	}
	prometheus := startPrometheus(t, program, startBusyServer(t))
	// Rates need a few scrapes. The limit is there to end a hang.
	deadline := time.Now().Add(time.Minute)
	for _, query := range queries(t) {
		for err = hasData(t.Context(), prometheus, query); err != nil && time.Now().Before(deadline); {
			time.Sleep(200 * time.Millisecond)
			err = hasData(t.Context(), prometheus, query)
		}
		if err != nil {
			t.Errorf("%s: %v", query, err)
		}
	}
}

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"hunch/internal/model/modeltest"
)

// asProgram makes the test binary act as hunch itself, so that signals and exit statuses are the real ones.
const asProgram = "HUNCH_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// serveProcess prepares `hunch serve` on a free port, unless args name one.
func serveProcess(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute) // ends a hang
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], append([]string{"serve", "--device=cpu", "--port=0"}, args...)...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "HF_HOME="+t.TempDir(), "HF_HUB_CACHE=", "HF_HUB_OFFLINE=1")
	return cmd
}

// startUntil starts the process, and returns the URL in its log line with this message.
func startUntil(t *testing.T, cmd *exec.Cmd, message string) string {
	t.Helper()
	log, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var line struct{ Message, URL string }
		if err := json.Unmarshal(lines.Bytes(), &line); err != nil {
			t.Fatalf("not a JSON log line: %s", lines.Text())
		}
		if line.Message == message {
			return line.URL
		}
	}
	t.Fatalf("the log ended before %q", message)
	return ""
}

func stopCleanly(t *testing.T, cmd *exec.Cmd, signal os.Signal) {
	t.Helper()
	if err := cmd.Process.Signal(signal); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil {
		t.Errorf("after %v: %v", signal, err)
	}
}

func TestSignalEndsOpenStreamsAndExitsCleanly(t *testing.T) {
	model := modeltest.Write(t, "llama", modeltest.Options{Context: 100_000})
	for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
		cmd := serveProcess(t, model, "--served-model-name=a,b", "--max-num-seqs=2")
		url := startUntil(t, cmd, "serving")
		if !strings.HasPrefix(url, "http://127.0.0.1:") {
			t.Fatalf("listening on %s by default, not on loopback", url)
		}
		stream, err := http.Post(url+"/v1/completions", "application/json",
			strings.NewReader(`{"model":"b","prompt":"Q","max_tokens":99999,"ignore_eos":true,"stream":true}`))
		if err != nil {
			t.Fatal(err)
		}
		stopCleanly(t, cmd, signal)
		events, err := io.ReadAll(stream.Body)
		stream.Body.Close()
		if err != nil || stream.StatusCode != http.StatusOK || !strings.Contains(string(events), "shutting down") {
			t.Errorf("the stream had status %d and ended with %v: %.300s", stream.StatusCode, err, events)
		}
	}
}

func TestWhileLoading(t *testing.T) {
	asked := make(chan struct{}, 1)
	silentHub := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case asked <- struct{}{}:
		default:
		}
		<-r.Context().Done()
	}))
	t.Cleanup(silentHub.Close)
	cmd := serveProcess(t, "some/model")
	cmd.Env = append(cmd.Env, "HF_ENDPOINT="+silentHub.URL, "HF_HUB_OFFLINE=0")
	url := startUntil(t, cmd, "starting")
	select {
	case <-asked:
	case <-time.After(time.Minute):
		t.Fatal("the model was never asked for")
	}

	health, err := http.Get(url + "/health")
	if err != nil {
		t.Fatal(err)
	}
	defer health.Body.Close()
	var reply struct{ Error struct{ Message string } }
	err = json.NewDecoder(health.Body).Decode(&reply)
	if err != nil || health.StatusCode != http.StatusServiceUnavailable || !strings.Contains(reply.Error.Message, "loading") {
		t.Errorf("/health gave %d, %+v, %v", health.StatusCode, reply, err)
	}
	stopCleanly(t, cmd, syscall.SIGTERM)
}

func TestBadCommandLinesNameTheCause(t *testing.T) {
	model := modeltest.Write(t, "llama", modeltest.Options{})
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	_, takenPort, _ := net.SplitHostPort(taken.Addr().String())

	for _, c := range []struct {
		args []string
		want string
	}{
		{nil, "--model is missing"},
		{[]string{model, "--model", "other"}, "given twice"},
		{[]string{model, "stray"}, `"stray"`},
		{[]string{model, "--max-model-length=5"}, "--max-model-length"},
		{[]string{model, "--port=65536"}, "--port"},
		{[]string{model, "--kv-cache-dtype=int3"}, "--kv-cache-dtype"},
		{[]string{model, "--gpu-memory-utilization=0.0"}, "--gpu-memory-utilization is 0"},
		{[]string{model, "--max-num-seqs=0"}, "--max-num-seqs is 0"},
		{[]string{model, "--speculative-model=ngram", "--num-speculative-tokens=0"}, "--no-speculation"},
		{[]string{model, "--speculative-model=ngram", "--synthetic-acceptance=0.72"}, "--load-format dummy"},
		{[]string{t.TempDir()}, "config.json"},
		// The model is bad as well, and the port is found out first.
		{[]string{t.TempDir(), "--port", takenPort}, "address already in use: choose another --port"},
	} {
		cmd := serveProcess(t, c.args...)
		out, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), c.want) {
			t.Errorf("%q: %v, want exit status 1 and %q in: %s", c.args, cmd.ProcessState, c.want, out)
		}
	}
}

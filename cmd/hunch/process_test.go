package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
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

// process is a server under test.
type process struct {
	*exec.Cmd
	log    *bufio.Scanner
	url    string
	client *http.Client
	// key, if set, is sent with each request.
	key string
}

// newProcess prepares a server on a free port, unless args name one.
func newProcess(t *testing.T, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute) // ends a hang
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], append([]string{"--device=cpu", "--port=0"}, args...)...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "HF_HOME="+t.TempDir(), "HF_HUB_CACHE=", "HF_HUB_OFFLINE=1",
		"VLLM_API_KEY=")
	return &process{Cmd: cmd, client: http.DefaultClient}
}

func startServer(t *testing.T, args ...string) *process {
	t.Helper()
	p := newProcess(t, args...)
	p.await(t, "serving")
	return p
}

// await starts the process if need be, and reads its log up to a message that starts with these words.
func (p *process) await(t *testing.T, words string) {
	t.Helper()
	if p.log == nil {
		log, err := p.StderrPipe()
		if err != nil {
			t.Fatal(err)
		}
		if err := p.Start(); err != nil {
			t.Fatal(err)
		}
		p.log = bufio.NewScanner(log)
	}
	for p.log.Scan() {
		var line struct{ Message, URL string }
		if err := json.Unmarshal(p.log.Bytes(), &line); err != nil {
			t.Fatalf("not a JSON log line: %s", p.log.Text())
		}
		if line.URL != "" {
			p.url = line.URL
		}
		if strings.HasPrefix(line.Message, words) {
			return
		}
	}
	t.Fatalf("the log ended before %q", words)
}

func (p *process) signal(t *testing.T, signal os.Signal) {
	t.Helper()
	if err := p.Process.Signal(signal); err != nil {
		t.Fatal(err)
	}
}

func (p *process) exitsCleanly(t *testing.T) {
	t.Helper()
	if err := p.Wait(); err != nil {
		t.Error(err)
	}
}

func (p *process) stop(t *testing.T) {
	t.Helper()
	p.signal(t, syscall.SIGTERM)
	p.exitsCleanly(t)
}

// response has its body open until the test ends.
type response struct {
	status int
	body   io.ReadCloser
}

// send posts a body, or gets the path if that is empty.
func (p *process) send(t *testing.T, path, body string) response {
	t.Helper()
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(t.Context(), method, p.url+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	if p.key != "" {
		request.Header.Set("Authorization", "Bearer "+p.key)
	}
	r, err := p.client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Body.Close() })
	return response{r.StatusCode, r.Body}
}

func (r response) has(t *testing.T, status int, words string) {
	t.Helper()
	text, err := io.ReadAll(r.body)
	if err != nil || r.status != status || !strings.Contains(string(text), words) {
		t.Errorf("got %d, %v and %s, want %d and %q", r.status, err, text[max(len(text)-400, 0):], status, words)
	}
}

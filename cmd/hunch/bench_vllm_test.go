package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"hunch/internal/model/modeltest"
)

// recorder keeps the requests that are posted to a server.
type recorder struct {
	sync.Mutex
	bodies []map[string]any
	header http.Header
	// refused, if not 0, is the number of a request that fails.
	refused int
}

func (c *recorder) handle(w http.ResponseWriter, r *http.Request) bool {
	c.Lock()
	defer c.Unlock()
	text, _ := io.ReadAll(r.Body) // The server refuses a part of it.
	r.Body = io.NopCloser(bytes.NewReader(text))
	var body map[string]any
	if json.Unmarshal(text, &body) != nil {
		return false
	}
	if c.bodies, c.header = append(c.bodies, body), r.Header.Clone(); len(c.bodies) == c.refused {
		http.Error(w, "no: "+r.Header.Get("X-Key"), http.StatusForbidden)
	}
	return len(c.bodies) == c.refused
}

func TestBenchServeSendsAndSavesWhatVLLMsFlagsAskFor(t *testing.T) {
	requests := &recorder{refused: 2}
	address := strings.TrimPrefix(benchedServer(t, requests.handle), "http://")
	b := benchAndSave(t.Context(), t, "serve --num-prompt 3 --num-warmups 0 --max-concurrency 1 --random-input 8 "+
		`--random-output 4 --extra-body {"temperature":0.5,"seed":1,"allowed_token_ids":[97]} --min-p 0.1 `+
		"--header X-Key=a-secret X-Team=a=b --save-detailed --metadata gpu=none runs=3 Duration=long --label mine "+
		"--trust-remote-code --plot-timeline --base-url me:password@"+address)
	body := requests.bodies[0]
	expect(t, "the request", []any{body["temperature"], body["seed"], body["min_p"], requests.header.Get("X-Team")},
		[]any{0.5, 1.0, 0.1, "a=b"})

	var saved struct {
		Label, GPU        string
		Metadata          map[string]string
		InputLens         []int    `json:"input_lens"`
		Texts             []string `json:"generated_texts"`
		Errors            []string
		TTFTs, Latencies  []float64
		ITLs              [][]float64
		MeanTimeToFirstMS float64 `json:"mean_ttft_ms"`
	}
	text := readFile(t, b.path)
	check(t, json.Unmarshal(text, &saved))
	expect(t, "the result", []any{saved.Label, saved.GPU, saved.Metadata["runs"], saved.InputLens, saved.Texts},
		[]any{"mine", "none", "3", []int{8, 0, 8}, []string{"aaaa", "", "aaaa"}})
	expect(t, "errors", saved.Errors, []string{"", "status 403: no: ***", ""})
	expect(t, "the mean TTFT", fmt.Sprintf("%.4g", 500*(saved.TTFTs[0]+saved.TTFTs[2])),
		fmt.Sprintf("%.4g", saved.MeanTimeToFirstMS))
	latency := saved.TTFTs[0]
	for _, gap := range saved.ITLs[0] {
		latency += gap
	}
	expect(t, "a latency", fmt.Sprintf("%.4g", latency), fmt.Sprintf("%.4g", saved.Latencies[0]))
	if bytes.Contains(text, []byte("secret")) || bytes.Contains(text, []byte("password")) {
		t.Errorf("the result has a secret: %s", text)
	}

	requests.refused = 0
	mustBench(t, "rerun", b.path, "--num-prompt", "1")
	expect(t, "the rerun's request", requests.bodies[3], body)
}

func TestBenchServeTellsTheServedNameFromTheCheckpoint(t *testing.T) {
	const template = "Q{{ messages[0].content }}{{ tail }}"
	dir := modeltest.Write(t, "llama", modeltest.Options{})
	check(t, os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte(template), 0o600))
	p := startServer(t, dir, "--served-model-name", "other", "served")
	defer p.stop(t)
	words := "serve --served-model-name served --num-prompts 1 --output-len 1 --dataset-name custom --dataset-path " +
		writeFile(t, `{"prompt": "ABC"}`) + " --model " + dir + " --base-url " + p.url + " "
	for flags, want := range map[string]int{
		"": 4, "--skip-chat-template": 3, "--chat-template-kwargs.tail DE": 6,
		"--chat-template-kwargs.tail DE --backend openai-chat": 6,
	} {
		expect(t, flags, mustBench(t, words+flags).InputTokens, want)
	}
}

func TestRandomChatsAreAsLongAsAsked(t *testing.T) {
	requests := &recorder{}
	words := "serve --output-len 1 --num-prompts 20 --num-warmups 0 --base-url " + benchedServer(t, requests.handle)
	const lengths = " --input-len 120 --random-range-ratio 0.5 --random-prefix-len 30"
	chats := mustBench(t, words+lengths+" --backend openai-chat")
	expect(t, "lengths", chats.InputLens, mustBench(t, words+lengths).InputLens)
	var prompts []string
	for _, body := range requests.bodies[:20] {
		prompts = append(prompts, body["messages"].([]any)[0].(map[string]any)["content"].(string))
	}
	slices.Sort(prompts)
	// A token of the tiny model has one or two bytes.
	if first, last := prompts[0], prompts[19]; first[:30] != last[:30] || len(slices.Compact(prompts)) != 20 ||
		len(chats.Notes) != 0 {
		t.Errorf("the prompts are %q, with the notes %q", prompts, chats.Notes)
	}

	short := mustBench(t, words+" --input-len 4 --backend openai-chat")
	if !strings.Contains(short.out, "20 prompts could not be given the length") {
		t.Errorf("prompts that are shorter than their template give:\n%s", short.out)
	}
}

func TestBenchServeTakesAnyCertificateOnlyIfTold(t *testing.T) {
	plain, err := url.Parse(benchedServer(t, nil))
	check(t, err)
	secure := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(plain))
	defer secure.Close()
	words := "serve --num-prompts 1 --input-len 4 --output-len 1 --base-url " + secure.URL
	expectOutput(t, strings.Fields("bench "+words), "certificate")
	expect(t, "completed", mustBench(t, words+" --insecure").Completed, 1)
}

func TestAResultIsAppendedAsALine(t *testing.T) {
	path := writeFile(t, `{"earlier": true}`)
	for range 2 {
		expectOutput(t, strings.Fields("bench serve --num-prompts 1 --input-len 4 --output-len 1 --append-result "+
			"--result-filename "+path+" --base-url "+benchedServer(t, nil)), "Benchmark Result")
	}
	lines := slices.Collect(bytes.Lines(readFile(t, path)))
	if len(lines) != 3 || slices.ContainsFunc(lines, func(line []byte) bool { return !json.Valid(line) }) {
		t.Errorf("the file has %q", lines)
	}
}

func TestAFailedWriteKeepsThePreviousFile(t *testing.T) {
	const previous = "the previous result"
	dir := modeltest.Write(t, "llama-awq32", modeltest.Options{})
	offline := "offline --input-len 4 --output-len 2 --num-iters 1" + smallEngine + dir
	for _, words := range []string{
		offline + " --result-filename", offline + " --report", offline + " --trace",
		"kernels --device=cpu --only=down --rows=1,2,3 --peak-bandwidth=0.1 --peak-tflops=0.1 " + dir + " --json",
	} {
		path := writeFile(t, previous)
		// No file may grow past 512 bytes, as on a disk that fills up.
		limited := []string{"-c", `ulimit -f 1; exec "$@"`, "sh", os.Args[0], "bench"}
		cmd := exec.CommandContext(t.Context(), "sh", slices.Concat(limited, strings.Fields(words), []string{path})...)
		cmd.Env = append(os.Environ(), asProgram+"=1")
		out, err := cmd.CombinedOutput()
		left, _ := os.ReadDir(filepath.Dir(path))
		if err == nil || !bytes.Contains(out, []byte("file too large")) || len(left) != 1 {
			t.Errorf("%s leaves %v, with the error %v after:\n%s", words, left, err, out)
		}
		expect(t, words, string(readFile(t, path)), previous)
	}
}

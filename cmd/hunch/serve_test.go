package main

import (
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"hunch/internal/model/modeltest"
)

const (
	completions = "/v1/completions"
	endless     = `{"prompt":"Q","max_tokens":99999,"ignore_eos":true,"stream":true}`
)

func longModel(t *testing.T) string {
	return modeltest.Write(t, "llama", modeltest.Options{Context: 100_000})
}

func TestVLLMCommandLinesStart(t *testing.T) {
	files := strings.NewReplacer(
		"MODEL", modeltest.Write(t, "llama-awq32", modeltest.Options{Context: 32768}),
		"DRAFT", modeltest.WriteDraft(t, "llama-awq32", modeltest.Options{}))
	for _, line := range []string{
		`--model MODEL --gpu-memory-utilization 0.8 --disable-frontend-multiprocessing --max-model-len 32768
			--max-num-seqs 256 --kv-cache-dtype fp8_e4m3 --speculative-model DRAFT --num-speculative-tokens 5`,
		`--model=MODEL --served-model-name=NAME --distributed-executor-backend=mp --use-v2-block-manager --enforce-eager
			--speculative-model=[ngram] --num-speculative-tokens=3 --ngram-prompt-lookup-max=3`,
		`--model=MODEL --speculative-model=DRAFT --num-speculative-tokens=3 --ngram-prompt-lookup-max=3`,
		`MODEL --speculative-config {"method":"draft_model","model":"DRAFT","num_speculative_tokens":4}`,
		`MODEL --speculative-config {"method":"ngram","num_speculative_tokens":5,"prompt_lookup_max":4}`,
	} {
		p := startServer(t, strings.Fields(files.Replace(line))...)
		if !strings.HasPrefix(p.url, "http://127.0.0.1:") {
			t.Fatalf("listening on %s by default, not on loopback", p.url)
		}
		p.send(t, "/admin/speculation", "").has(t, http.StatusOK, `"enabled":true`)
		p.send(t, completions, `{"prompt":"Q","ignore_eos":true}`).has(t, http.StatusOK, `"completion_tokens":16`)
		p.stop(t)
	}
}

func TestFlagsThatReplaceACheckpointsFiles(t *testing.T) {
	model, other := modeltest.Write(t, "llama", modeltest.Options{}), modeltest.Write(t, "llama", modeltest.Options{})
	modeltest.WriteJSON(t, model, "generation_config.json", map[string]any{"max_new_tokens": 2})
	modeltest.WriteJSON(t, other, "tokenizer_config.json", map[string]any{"chat_template": "B"})
	const chat = `{"messages":[{"role":"user","content":"C"}],"ignore_eos":true,"return_token_ids":true}`
	for _, c := range [][2]string{
		{"--generation-config=auto", `"completion_tokens":2,`},
		{"--generation-config=vllm", `"total_tokens":32,`},
		{"--tokenizer=" + other, `"prompt_token_ids":[66]`},
		{"--chat-template={{ messages[0].content }}", `"prompt_token_ids":[67]`},
	} {
		p := startServer(t, model, "--max-model-len=32", c[0])
		p.send(t, "/v1/chat/completions", chat).has(t, http.StatusOK, c[1])
		p.stop(t)
	}
}

func TestTLS(t *testing.T) {
	// httptest has a certificate for loopback, and a client that trusts it.
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	save := func(kind string, data []byte) string {
		return writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})))
	}
	p := startServer(t, modeltest.Write(t, "llama", modeltest.Options{}), "--api-key=secret",
		"--ssl-certfile", save("CERTIFICATE", donor.Certificate().Raw), "--ssl-keyfile", save("PRIVATE KEY", key))
	p.client = donor.Client()
	expect(t, "the URL is HTTPS", strings.HasPrefix(p.url, "https://"), true)
	p.send(t, "/live", "").has(t, http.StatusOK, "")
	p.send(t, "/v1/models", "").has(t, http.StatusUnauthorized, "--api-key")
	p.stop(t)
}

func TestProfilesHaveTheirOwnPort(t *testing.T) {
	p := newProcess(t, modeltest.Write(t, "llama", modeltest.Options{}), "--profiling-port=0")
	p.await(t, "profiling")
	p.send(t, "goroutine?debug=1", "").has(t, http.StatusOK, "goroutine profile")
	p.await(t, "serving")
	p.send(t, "/debug/pprof/", "").has(t, http.StatusNotFound, "")
	p.stop(t)
}

func TestSignalLetsOpenRequestsFinish(t *testing.T) {
	// With room for one, the second request cannot start before the first, which never ends, is given up.
	p := startServer(t, longModel(t), "--max-num-seqs=1", "--shutdown-timeout=100")
	first := p.send(t, completions, endless)
	second := p.send(t, completions, `{"prompt":"Q","ignore_eos":true,"stream":true}`)
	p.signal(t, syscall.SIGTERM)
	p.await(t, "shutting down")

	p.send(t, "/live", "").has(t, http.StatusOK, "")
	p.send(t, "/metrics", "").has(t, http.StatusOK, "vllm:num_requests_waiting")
	p.send(t, "/health", "").has(t, http.StatusServiceUnavailable, "shutting down")
	p.send(t, completions, endless).has(t, http.StatusServiceUnavailable, "shutting down")

	first.body.Close()
	second.has(t, http.StatusOK, `"finish_reason":"length"`)
	p.exitsCleanly(t)
}

func TestRequestsThatOutlastTheShutdownTimeoutGetAnError(t *testing.T) {
	for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
		p := startServer(t, longModel(t), "--max-num-seqs=1", "--shutdown-timeout=0.1")
		stream := p.send(t, completions, endless)
		p.signal(t, signal)
		stream.has(t, http.StatusOK, "shutting down")
		p.exitsCleanly(t)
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
	p := newProcess(t, "some/model")
	p.Env = append(p.Env, "HF_ENDPOINT="+silentHub.URL, "HF_HUB_OFFLINE=0")
	p.await(t, "starting")
	select {
	case <-asked:
	case <-time.After(time.Minute):
		t.Fatal("the model was never asked for")
	}
	p.send(t, "/live", "").has(t, http.StatusOK, "")
	p.send(t, "/health", "").has(t, http.StatusServiceUnavailable, "loading")
	p.stop(t)
}

func TestFailuresToStartNameTheCause(t *testing.T) {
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
		{[]string{model, "--max-model-length=5"}, "--max-model-length"},
		{[]string{model, "--kv-cache-dtype=int3"}, "--kv-cache-dtype"},
		{[]string{model, "--speculative-model=ngram", "--synthetic-acceptance=0.72"}, "--load-format dummy"},
		{[]string{model, "--chat-template=absent.jinja"}, "--chat-template: open absent.jinja"},
		{[]string{model, "--tokenizer", t.TempDir()}, "tokenizer.json"},
		{[]string{"some/model", "--download-dir=elsewhere"}, "the cache elsewhere/models--some--model"},
		{[]string{t.TempDir()}, "config.json"},
		// The model is bad as well, and the port is found out first.
		{[]string{t.TempDir(), "--port", takenPort}, "address already in use: choose another --port"},
	} {
		p := newProcess(t, c.args...)
		out, _ := p.CombinedOutput()
		if p.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), c.want) {
			t.Errorf("%q: %v, want exit status 1 and %q in: %s", c.args, p.ProcessState, c.want, out)
		}
	}
}

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"hunch/internal/model/modeltest"
)

func chat(t *testing.T, input string, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	root := newRootCommand()
	root.SetIn(strings.NewReader(input))
	root.SetOut(&out)
	root.SetArgs(append([]string{"chat"}, args...))
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func TestChatWithAServer(t *testing.T) {
	model := modeltest.Write(t, "llama", modeltest.Options{})
	p := startServer(t, model, "--speculative-model", model, "--speculative-policy=fixed", "--num-speculative-tokens=3",
		"--api-key=secret")
	out, err := chat(t, "Q\n", "--url", p.url+"/v1/", "--api-key=secret", "--temperature=0", "--max-tokens=9")
	summary := regexp.MustCompile(`\n\[9 tokens, ([\d.]+ tokens/s, )?6 of 6 drafted tokens accepted \(100%\)\]\n$`)
	if err != nil || !summary.MatchString(out) {
		t.Errorf("got %q, %v", out, err)
	}
	_, err = chat(t, "Q\n", "--url", p.url, "--api-key=wrong")
	if err == nil || !strings.Contains(err.Error(), "--api-key") {
		t.Errorf("with a wrong key: %v", err)
	}
	p.stop(t)
}

func TestChatColoursDraftsAndKeepsTheHistory(t *testing.T) {
	histories := make(chan []chatMessage, 2)
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request chatRequest
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			t.Error(err)
		}
		histories <- request.Messages
		// The second step ends inside a character, and the model writes an escape code.
		fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"abc\u001b"},"token_ids":[1,2,3,4,5],"steps":[`+
			`{"drafted":3,"accepted":1,"draft_text":"a","own_text":"b"},`+
			`{"drafted":3,"accepted":2,"draft_text":"c\u001b","own_text":"\ufffd"}]}]}`+"\n\ndata: [DONE]\n\n")
	}))
	defer mock.Close()

	out, err := chat(t, "one\r\n\ntwo", "--url", mock.URL, "--color", "--system-prompt=S")
	reply := "\x1b[32ma\x1b[0mbc\x1b[2m\n[5 tokens, 3 of 6 drafted tokens accepted (50%)]\n\x1b[0m"
	if err != nil || out != reply+reply {
		t.Fatalf("got %q, %v", out, err)
	}
	<-histories
	expect(t, "history", <-histories,
		[]chatMessage{{"system", "S"}, {"user", "one"}, {"assistant", "abc\x1b"}, {"user", "two"}})
}

func TestSpeedLeavesOutTheFirstChunk(t *testing.T) {
	var chunk chatChunk
	if err := json.Unmarshal([]byte(`{"choices":[{"token_ids":[1,2,3]}]}`), &chunk); err != nil {
		t.Fatal(err)
	}
	var reply tally
	for second := range int64(3) {
		reply.add(chunk, time.Unix(2*second, 0))
	}
	expect(t, "summary", reply.String(), "9 tokens, 1.5 tokens/s, no drafts")
}

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
)

func TestChatWithAServer(t *testing.T) {
	model := modeltest.Write(t, "llama", modeltest.Options{})
	p := startServer(t, model, "--speculative-model", model, "--speculative-policy=fixed", "--num-speculative-tokens=3",
		"--api-key=secret")
	out, err := run(t.Context(), "Q\n", "chat", "--url", p.url+"/v1/", "--api-key=secret", "--temperature=0",
		"--max-tokens=9")
	summary := regexp.MustCompile(`\n\[9 tokens, ([\d.]+ tokens/s, )?6 of 6 drafted tokens accepted \(100%\)\]\n$`)
	if err != nil || !summary.MatchString(out) {
		t.Errorf("got %q, %v", out, err)
	}
	_, err = run(t.Context(), "Q\n", "chat", "--url", p.url, "--api-key=wrong")
	if err == nil || !strings.Contains(err.Error(), "--api-key") {
		t.Errorf("with a wrong key: %v", err)
	}
	p.stop(t)
}

func TestChatColoursDraftsAndKeepsTheHistory(t *testing.T) {
	type message struct{ Role, Content string }
	histories := make(chan []message, 2)
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Messages []message }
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

	out, err := run(t.Context(), "one\r\n\ntwo", "chat", "--url", strings.TrimPrefix(mock.URL, "http://"),
		"--color", "--system-prompt=S")
	reply := "\x1b[32ma\x1b[0mbc\x1b[2m\n[5 tokens, 3 of 6 drafted tokens accepted (50%)]\n\x1b[0m"
	if err != nil || out != reply+reply {
		t.Fatalf("got %q, %v", out, err)
	}
	<-histories
	expect(t, "history", <-histories,
		[]message{{"system", "S"}, {"user", "one"}, {"assistant", "abc\x1b"}, {"user", "two"}})
}

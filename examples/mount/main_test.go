package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"hunch/engine"
	"hunch/internal/model/modeltest"
)

func TestRoutes(t *testing.T) {
	model := modeltest.Write(t, "llama", modeltest.Options{})
	e, err := engine.Open(t.Context(), engine.Options{Model: model, Device: "cpu"})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	handler := routes(e)
	send := func(method, path, body string) string {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(method, path, strings.NewReader(body)))
		return reply.Body.String()
	}
	completion := send(http.MethodPost, "/llm/v1/completions", `{"prompt":"Q","max_tokens":5,"ignore_eos":true}`)
	if got := send(http.MethodGet, "/tokens", ""); got != "5 tokens so far\n" {
		t.Errorf("got %q after %s", got, completion)
	}
}

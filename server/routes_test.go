package server_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"hunch/server"
)

type tokenization struct {
	Count       int
	MaxModelLen int `json:"max_model_len"`
	Tokens      []int32
}

func (s site) tokenize(t *testing.T, body any) tokenization {
	t.Helper()
	return decode[tokenization](t, s.post(t, "/tokenize", body).text(t, http.StatusOK, "application/json"))
}

func TestTokenizeAndDetokenize(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	const text = "<|start|>AÉ"
	ids := spell("^AÉ")
	expect(t, "tokens", s.tokenize(t, fields{"prompt": text}), tokenization{4, 256, ids})
	expect(t, "no tokens", s.tokenize(t, fields{"prompt": ""}), tokenization{0, 256, []int32{}})
	expect(t, "text", decode[fields](t, s.post(t, "/detokenize", fields{"tokens": ids}).text(t, http.StatusOK, "")),
		fields{"prompt": text})

	s.post(t, "/tokenize", fields{}).expectError(t, http.StatusBadRequest, "prompt", "missing")
	s.post(t, "/tokenize", fields{"prompt": "A", "messages": userSays("Q")}).
		expectError(t, http.StatusBadRequest, "prompt")
	s.post(t, "/tokenize", fields{"prompt": "A", "model": "other"}).expectError(t, http.StatusNotFound, "model")
	s.post(t, "/detokenize", fields{}).expectError(t, http.StatusBadRequest, "tokens", "missing")
	s.post(t, "/detokenize", fields{"tokens": []int{320}}).expectError(t, http.StatusBadRequest, "tokens", "320")
}

func TestRequestID(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	r := s.send(t, http.MethodPost, completions, greedy, "X-Request-Id", "abc")
	expect(t, "header and id", []string{r.header.Get("X-Request-Id"), r.reply(t, http.StatusOK).ID},
		[]string{"abc", "cmpl-abc"})
	r = s.send(t, http.MethodPost, completions, "{", "X-Request-Id", "abc")
	expect(t, "beside an error", r.header.Get("X-Request-Id"), "abc")
	expect(t, "from the body",
		s.post(t, completions, with(greedy, fields{"request_id": "b"})).reply(t, http.StatusOK).ID,
		"cmpl-b")
}

func TestVersion(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	body := s.send(t, http.MethodGet, "/version", "").text(t, http.StatusOK, "application/json")
	got := decode[map[string]string](t, body)
	expect(t, "there is a version", got["version"] != "", true)
}

func TestAModelsCard(t *testing.T) {
	names := []string{"org/model", "/mnt/models"}
	s := newSite(t, tinyModel(t), server.Options{ModelNames: names})
	list := decode[struct{ Data []fields }](t, s.send(t, http.MethodGet, "/v1/models", "").text(t, http.StatusOK, ""))
	for i, name := range names {
		for _, written := range []string{name, url.PathEscape(name)} {
			card := s.send(t, http.MethodGet, "/v1/models/"+written, "").text(t, http.StatusOK, "application/json")
			expect(t, written, decode[fields](t, card), list.Data[i])
		}
	}
	s.send(t, http.MethodGet, "/v1/models/org", "").expectError(t, http.StatusNotFound, "model", `use "org/model"`)
}

func TestPingIsHealth(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{APIKeys: []string{"key"}})
	for _, status := range []int{http.StatusOK, http.StatusServiceUnavailable} {
		s.send(t, http.MethodGet, "/ping", "").text(t, status, "")
		s.send(t, http.MethodPost, "/ping", "").text(t, status, "")
		check(t, s.engine.Close())
	}
}

func TestResetPrefixCache(t *testing.T) {
	const path, page = "/reset_prefix_cache", "https://app.example"
	model := tinyModel(t)
	model.BlockSize = 16
	s := newSite(t, model, server.Options{AllowedOrigins: []string{"*"}})
	cached := func() float64 {
		body := s.post(t, completions, with(greedy, fields{"prompt": strings.Repeat("Q", 40)})).fields(t, http.StatusOK)
		return at(body, "usage", "prompt_tokens_details", "cached_tokens").(float64)
	}
	expect(t, "at first", cached(), 0)
	refused := s.send(t, http.MethodPost, path, "", "Origin", page)
	refused.expectError(t, http.StatusForbidden, "", "--admin-api-key")
	expect(t, "open to pages", refused.header.Get("Access-Control-Allow-Origin"), "")
	s.send(t, http.MethodGet, path, "").expectError(t, http.StatusMethodNotAllowed, "")
	expect(t, "after refusals", cached(), 32)
	expect(t, "reply", s.post(t, path+"?reset_external=true", "").text(t, http.StatusOK, ""), `{"success":true}`+"\n")
	expect(t, "after a reset, and again", []float64{cached(), cached()}, []float64{0, 32})

	s = newSite(t, model, server.Options{APIKeys: []string{"user"}, AdminAPIKey: "admin"})
	s.send(t, http.MethodPost, path, "", authorization, "Bearer user").expectError(t, http.StatusUnauthorized, "")
	s.send(t, http.MethodPost, path, "", authorization, "Bearer admin").text(t, http.StatusOK, "")
}

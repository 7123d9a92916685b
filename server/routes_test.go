package server_test

import (
	"net/http"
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

package server_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"hunch/engine"
	"hunch/server"
)

const admin = "/admin/speculation"

func (s site) switchTo(t *testing.T, enabled bool) fields {
	t.Helper()
	return decode[fields](t, s.post(t, admin, fields{"enabled": enabled}).text(t, http.StatusOK, "application/json"))
}

func TestSwitch(t *testing.T) {
	options := ownDraft(tinyModel(t), 3)
	s := newSite(t, options, server.Options{})
	want := s.whole(t, completions, greedy)
	for _, enabled := range []bool{false, true} {
		state := fields{"enabled": enabled, "model": options.Model, "policy": "fixed", "num_speculative_tokens": 3.0}
		expect(t, "the reply", s.switchTo(t, enabled), state)
		expect(t, "GET", decode[fields](t, s.send(t, http.MethodGet, admin, "").text(t, http.StatusOK, "")), state)

		before := s.metrics(t)
		expect(t, "output", s.whole(t, completions, greedy), want)
		after := s.metrics(t)
		expect(t, "the gauge, and that there were drafts", []bool{
			after["hunch_speculation_enabled"] == 1,
			after["hunch_proposer_drafts_total"] > before["hunch_proposer_drafts_total"],
		}, []bool{enabled, enabled})
	}

	for body, param := range map[string]string{
		`{}`: "enabled", `{"enabled":"false"}`: "enabled", `{"enabled":false,"model":"x"}`: "model", `off`: "",
	} {
		s.post(t, admin, body).expectError(t, http.StatusBadRequest, param)
	}
	expect(t, "still on", s.engine.SpeculationEnabled(), true)
	s.send(t, http.MethodPut, admin, "").expectError(t, http.StatusMethodNotAllowed, "", "GET, POST")
	newSite(t, tinyModel(t), server.Options{}).post(t, admin, fields{"enabled": true}).
		expectError(t, http.StatusBadRequest, "enabled", "--speculative-model")
}

func TestSwitchingDisturbsNoStream(t *testing.T) {
	s := newSite(t, withDraft(t, longModel(t, 1), 3), server.Options{})
	request := with(greedy, fields{"max_tokens": 600, "temperature": 1, "seed": 1})
	want := s.whole(t, completions, request)

	stream := s.post(t, completions, with(request, fields{"stream": true}))
	for enabled := false; s.engine.Stats().Finished.Length < 2; enabled = !enabled {
		s.switchTo(t, enabled)
	}
	expect(t, "text", join(stream.chunks(t)...).Text, want.Text)
}

func TestWhoMaySwitch(t *testing.T) {
	const local, remote = "127.0.0.1:5000", "192.0.2.1:5000"
	e := newSite(t, ownDraft(tinyModel(t), 1), server.Options{}).engine
	open := server.Options{AllowedOrigins: []string{"*"}}
	keyed := server.Options{APIKeys: []string{"user"}}
	guarded := server.Options{APIKeys: []string{"user"}, AdminAPIKey: "admin", AllowedOrigins: []string{"*"}}
	for _, c := range []struct {
		options      server.Options
		peer, header string
		want         int
	}{
		{open, local, "Host: localhost:8000", http.StatusOK},
		{open, "[::1]:5000", "Host: [::1]:8000", http.StatusOK},
		{open, remote, "", http.StatusForbidden},
		{open, remote, "X-Forwarded-For: 127.0.0.1", http.StatusForbidden},
		{open, local, "X-Forwarded-For: 192.0.2.1", http.StatusForbidden},
		{open, local, "Origin: https://page.example", http.StatusForbidden},
		{open, local, "Host: page.example:8000", http.StatusForbidden},
		{keyed, local, "", http.StatusUnauthorized},
		{keyed, local, "Authorization: Bearer user", http.StatusOK},
		{keyed, remote, "Authorization: Bearer user", http.StatusForbidden},
		{guarded, local, "Authorization: Bearer user", http.StatusUnauthorized},
		{guarded, local, "Origin: https://page.example", http.StatusUnauthorized},
		{guarded, remote, "Authorization: Bearer admin", http.StatusOK},
	} {
		if err := e.SetSpeculation(true); err != nil {
			t.Fatal(err)
		}
		// The handler is called directly, so that the peer can be made up.
		request := httptest.NewRequest(http.MethodPost, admin, strings.NewReader(`{"enabled":false}`))
		request.RemoteAddr, request.Host = c.peer, "127.0.0.1:8000"
		if name, value, given := strings.Cut(c.header, ": "); name == "Host" {
			request.Host = value
		} else if given {
			request.Header.Set(name, value)
		}
		reply := httptest.NewRecorder()
		server.New(e, c.options).ServeHTTP(reply, request)
		expect(t, fmt.Sprintf("%s with %q", c.peer, c.header),
			[]any{reply.Code, e.SpeculationEnabled(), reply.Header().Get("Access-Control-Allow-Origin")},
			[]any{c.want, c.want != http.StatusOK, ""})
	}
}

func TestRequestLowersItsDraftLength(t *testing.T) {
	want := newSite(t, tinyModel(t), server.Options{}).whole(t, completions, greedy)
	for asked, longest := range map[int]int{0: 0, 2: 2, 99: 4} {
		s := newSite(t, ownDraft(tinyModel(t), 4), server.Options{})
		expect(t, "output", s.whole(t, completions, with(greedy, fields{"num_speculative_tokens": asked})), want)
		got := 0
		for length, count := range s.engine.Stats().Speculation.Lengths {
			if count > 0 {
				got = length
			}
		}
		expect(t, fmt.Sprint("the longest draft when asked for ", asked), got, longest)
	}
}

func TestPrediction(t *testing.T) {
	words := strings.SplitAfter("ONE TWO THREE FOUR FIVE SIX SEVEN EIGHT NINE TEN ", " ")[:10]
	text := strings.Join(words, "")
	options := parrot(t, words...)
	options.Speculation = engine.Speculation{Model: "ngram", Tokens: 3, Policy: "fixed"}
	s := newSite(t, options, server.Options{})
	predict := func(content any) (accepted, rejected int) {
		body := s.post(t, chats, fields{
			"messages": userSays("Q"), "temperature": 0, "prediction": fields{"type": "content", "content": content},
		}).text(t, http.StatusOK, "application/json")
		expect(t, "text", join(decode[reply](t, body)).Text, text)
		details := decode[struct {
			Usage struct {
				Details map[string]int `json:"completion_tokens_details"`
			}
		}](t, body).Usage.Details
		expect(t, "the number of details", len(details), 2)
		return details["accepted_prediction_tokens"], details["rejected_prediction_tokens"]
	}

	accepted, rejected := predict([]fields{{"type": "text", "text": text[:6]}, {"type": "text", "text": text[6:]}})
	expect(t, "a right prediction gives at least half, and wastes nothing", []bool{accepted >= 5, rejected == 0},
		[]bool{true, true})
	expect(t, "the counter", s.engine.Stats().Speculation.Prediction.AcceptedTokens, uint64(accepted))
	accepted, rejected = predict(strings.Replace(text, "FOUR ", "4", 1))
	expect(t, "an edited one has both kinds", []bool{accepted > 0, rejected > 0}, []bool{true, true})

	for prediction, param := range map[string]string{
		`{"type":"diff","content":"A"}`:                                    "prediction.type",
		`{"type":"content"}`:                                               "prediction.content",
		`{"type":"content","content":7}`:                                   "prediction.content",
		`{"type":"content","content":"` + strings.Repeat("A", 1025) + `"}`: "prediction",
	} {
		s.post(t, completions, `{"prompt":"Q","prediction":`+prediction+`}`).
			expectError(t, http.StatusBadRequest, param, param)
	}
}

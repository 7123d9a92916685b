package main

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

func TestReleasedRoutes(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		p := r.serve(t)
		defer p.stop(t)
		for _, line := range r.lines(t, "routes.jsonl") {
			var old struct {
				Path        string
				Status      int
				Post, Reply json.RawMessage
			}
			check(t, json.Unmarshal([]byte(line), &old))
			reply, what := p.send(t, old.Path, string(old.Post)), old.Path+" "+string(old.Post)
			expect(t, what, reply.status, old.Status)
			expectKeys(t, what, reply.chunks(t), old.Reply)
		}
	})
}

// chunks gives a JSON list of a stream's chunks, or of the one object of any other reply.
func (r response) chunks(t *testing.T) []byte {
	t.Helper()
	body, err := io.ReadAll(r.body)
	check(t, err)
	events, streamed := strings.CutSuffix(string(body), "\n\ndata: [DONE]\n\n")
	if streamed {
		events = strings.ReplaceAll(strings.TrimPrefix(events, "data: "), "\n\ndata: ", ",")
	}
	return []byte("[" + events + "]")
}

func TestReleasedMetrics(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		p := r.serve(t)
		defer p.stop(t)
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err := parser.TextToMetricFamilies(p.send(t, "/metrics", "").body)
		check(t, err)
		for _, line := range r.lines(t, "metrics.txt") {
			words := append(strings.Fields(line), "engine=0", "model_name=tiny")
			name, family := words[0], families[words[0]]
			if family == nil {
				t.Errorf("there is no series %s", name)
				continue
			}
			has := []string{strings.ToLower(family.GetType().String())}
			for _, series := range family.GetMetric() {
				for _, label := range series.GetLabel() {
					has = append(has, label.GetName(), label.GetName()+"="+label.GetValue())
				}
			}
			for _, word := range words[1:] {
				if !slices.Contains(has, word) {
					t.Errorf("%s lacks the type or label %s", name, word)
				}
			}
		}
	})
}

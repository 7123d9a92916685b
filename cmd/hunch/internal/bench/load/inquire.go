package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const inquiryTimeout = 10 * time.Second

func (s Server) inquire(ctx context.Context, path string, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, inquiryTimeout)
	defer cancel()
	response, err := s.send(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return read(io.LimitReader(response.Body, maxEventBytes))
}

// Card is what a server says of a model. Only ID is always there.
type Card struct {
	ID, Root    string
	OwnedBy     string `json:"owned_by"`
	MaxModelLen int    `json:"max_model_len"`
}

// Card returns that of s.Model, or without one the first. It tries again for as long as patience lasts.
func (s Server) Card(ctx context.Context, patience time.Duration) (Card, error) {
	var list struct{ Data []Card }
	for deadline := time.Now().Add(patience); ; time.Sleep(200 * time.Millisecond) {
		err := s.inquire(ctx, "/v1/models", func(r io.Reader) error { return json.NewDecoder(r).Decode(&list) })
		if err == nil {
			break
		} else if ctx.Err() != nil || !time.Now().Before(deadline) {
			return Card{}, fmt.Errorf("%s does not list its models (%w): check --base-url and --api-key, or wait "+
				"for it with --ready-check-timeout-sec", s.URL.Host, err)
		}
	}
	for _, card := range list.Data {
		if s.Model == "" || card.ID == s.Model {
			return card, nil
		}
	}
	if s.Model == "" {
		return Card{}, errors.New("the server lists no model: pass --model")
	}
	return Card{ID: s.Model}, nil // some servers take any name
}

// Version is empty unless the server has vLLM's route for it.
func (s Server) Version(ctx context.Context) string {
	var reply struct{ Version string }
	_ = s.inquire(ctx, "/version", func(r io.Reader) error { return json.NewDecoder(r).Decode(&reply) })
	return reply.Version
}

// Metrics are a server's series by name, summed over all labels but position and phase, which follow a slash.
type Metrics map[string]float64

// Metrics is empty for a server that has none.
func (s Server) Metrics(ctx context.Context) Metrics {
	metrics := Metrics{}
	_ = s.inquire(ctx, "/metrics", func(r io.Reader) error {
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err := parser.TextToMetricFamilies(r)
		for name, family := range families {
			for _, series := range family.GetMetric() {
				key := name
				for _, label := range series.GetLabel() {
					if label.GetName() == "position" || label.GetName() == "phase" {
						key += "/" + label.GetValue()
					}
				}
				metrics[key] += series.GetCounter().GetValue() + series.GetGauge().GetValue() +
					series.GetUntyped().GetValue()
			}
		}
		return err
	})
	return metrics
}

// Since returns what the counters say of the time since an earlier reading, other clients' requests included.
func (m Metrics) Since(before Metrics) (*Acceptance, *Phases) {
	if len(before) == 0 {
		return nil, nil
	}
	added := func(name ...string) float64 {
		key := strings.Join(name, "")
		return m[key] - before[key]
	}
	const counter = "vllm:spec_decode_num_"
	var byPosition []float64
	for {
		count := added(counter, "accepted_tokens_per_pos_total/", strconv.Itoa(len(byPosition)))
		if !(count > 0) {
			break
		}
		byPosition = append(byPosition, count)
	}
	acceptance := newAcceptance(added(counter, "drafts_total"), added(counter, "draft_tokens_total"),
		added(counter, "accepted_tokens_total"), byPosition)

	const seconds = "hunch_step_seconds_total/"
	if !(added("hunch_steps_total") > 0) {
		return acceptance, nil
	}
	return acceptance, &Phases{
		Steps:   int(added("hunch_steps_total")),
		Propose: added(seconds, "propose"), Score: added(seconds, "score"), Verify: added(seconds, "verify"),
	}
}

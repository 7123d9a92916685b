package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"time"

	"hunch/cmd/hunch/internal/bench/dataset"
	"hunch/cmd/hunch/internal/bench/load"
	"hunch/cmd/hunch/internal/bench/result"
)

// blindVocabulary bounds random ids without a tokenizer. The smallest vocabularies in use have that many.
const blindVocabulary = 32000

// Serve loads a running server, of any make.
type Serve struct {
	Workload
	Server load.Server
	// Tokenizer and MaxModelLen, if set, replace the checkpoint and the context that the server names.
	Tokenizer   string
	MaxModelLen int
	// Patience is how long the server may take to come up.
	Patience time.Duration
	// Variables are a JSON object for the chat template.
	Variables json.RawMessage
	// Insecure takes any TLS certificate.
	Insecure bool
}

// Run adds its setup and figures to r.
func (b Serve) Run(ctx context.Context, r result.Result, out *Output) error {
	server := &b.Server
	server.Client, server.Sampling = load.NewClient(b.Insecure), b.Sampling
	defer server.Client.CloseIdleConnections()
	card, err := server.Card(ctx, b.Patience)
	if err != nil {
		return err
	}
	server.Model = card.ID
	set, err := b.draw(ctx, card, &r, out.Stderr)
	if err != nil {
		return err
	}
	for _, outcome := range load.Run(ctx, server.Complete, set.Warmups, load.AtOnce(b.Plan.Concurrency), nil) {
		if outcome.Err != nil {
			return fmt.Errorf("a warm-up request failed, so nothing was measured: %w", outcome.Err)
		}
	}

	before := server.Metrics(ctx)
	b.describe(ctx, card, before, &r)
	ended, stop := out.progress(len(set.Requests))
	outcomes := load.Run(ctx, server.Complete, set.Requests, b.Plan, ended)
	stop()
	r.Figures = new(b.Measures.Sum(outcomes, load.Span(outcomes)))
	if server.KeepText {
		r.Detail(outcomes)
	}
	r.Acceptance, r.Phases = server.Metrics(context.WithoutCancel(ctx)).Since(before)
	return out.finish(ctx, r)
}

func (b Serve) draw(ctx context.Context, card load.Card, r *result.Result, progress io.Writer) (dataset.Set, error) {
	data, err := b.locate(ctx, progress)
	if err != nil {
		return dataset.Set{}, err
	}
	checkpoint := load.NewCheckpoint(ctx, cmp.Or(b.Tokenizer, card.Root, card.ID), progress)
	if checkpoint.Variables = b.Variables; b.Server.Chat {
		checkpoint.Variables = b.Server.Extra["chat_template_kwargs"]
	}
	data.Tokenizer, data.Context, data.ForChat = checkpoint, cmp.Or(b.MaxModelLen, card.MaxModelLen), b.Server.Chat
	if data.Kind == dataset.Random {
		if data.Vocabulary, err = checkpoint.Vocabulary(); err != nil && b.Tokenizer != "" {
			return dataset.Set{}, err
		} else if err != nil {
			data.Vocabulary = blindVocabulary
		}
		r.Setup["data.vocabulary"] = strconv.Itoa(data.Vocabulary)
	}
	set, err := draw(data, r)
	if err == nil && set.Distinct < len(set.Requests) {
		r.Notes = append(r.Notes, fmt.Sprintf("The data has only %d prompts, so they repeat, which a prefix cache "+
			"makes cheaper.", set.Distinct))
	}
	if set.Inexact > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("%d prompts could not be given the length that was asked for, which "+
			"counts the chat template.", set.Inexact))
	}
	return set, err
}

// describe records what the server tells of itself. The machine of the result is the client's.
func (b Serve) describe(ctx context.Context, card load.Card, metrics load.Metrics, r *result.Result) {
	r.Setup["model"] = cmp.Or(card.Root, card.ID)
	r.Setup["server.owner"] = cmp.Or(card.OwnedBy, "unknown")
	r.Setup["server.version"] = cmp.Or(b.Server.Version(ctx), "unknown")
	r.Setup["synthetic.weights"] = "unknown"
	if card.MaxModelLen > 0 {
		r.Setup["server.max-model-len"] = strconv.Itoa(card.MaxModelLen)
	}
	if dummy, known := metrics["hunch_dummy_weights"]; known {
		var acceptance *float64
		if value, synthetic := metrics["hunch_synthetic_acceptance"]; synthetic {
			acceptance = &value
		}
		noteSynthetic(r, dummy != 0, acceptance)
		r.Setup["server.speculation"] = strconv.FormatBool(metrics["hunch_speculation_enabled"] != 0)
	}
}

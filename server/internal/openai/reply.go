package openai

import (
	"time"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// route is what differs between the replies of the two completion routes.
type route interface {
	// objects returns the field object of a whole reply and of a chunk.
	objects() (whole, chunk string)
	refusal(*engine.RequestError) error
	// whole writes the choices, and what goes beside them, as members of a reply.
	whole(out *wire.Encoder, choices []job.Event)
	// chunks writes an event as one chunk or more.
	chunks(out *wire.Encoder, event job.Event)
}

// reply is the [job.Reply] of both completion routes.
type reply struct {
	*Dialect
	route   route
	id      string
	created time.Time

	// alternatives and promptAlternatives are nil unless log-probabilities are asked for. With an echo the engine may
	// have computed more than either.
	alternatives, promptAlternatives *int
	// finalUsage asks for a last chunk with usage and no choice, and runningUsage for usage in every chunk.
	finalUsage, runningUsage    bool
	returnTokenIDs, returnSteps bool
	keepSpecialTokens           bool
	predicted                   bool
	speculation                 *speculation // of all choices together; nil unless the server reports it
}

func (r *reply) Refusal(err *engine.RequestError) error { return r.route.refusal(err) }

func (r *reply) Whole(out *wire.Encoder, choices []job.Event, usage engine.Usage) {
	for _, e := range choices {
		r.speculation.add(e.Steps)
	}
	object, _ := r.route.objects()
	r.envelope(out, object, func() {
		r.route.whole(out, choices)
		r.totals(out, usage)
	})
}

func (r *reply) Event(out *wire.Encoder, event job.Event) {
	r.speculation.add(event.Steps)
	r.route.chunks(out, event)
}

func (r *reply) End(out *wire.Encoder, usage engine.Usage) {
	if r.finalUsage {
		r.event(out, func() {
			out.Name("choices").List(func() {})
			r.totals(out, usage)
		})
	}
	writeDone(out)
}

func (*reply) Fail(out *wire.Encoder, failure *wire.Error) {
	out.Event(func() { WriteError(out, failure) })
	writeDone(out)
}

func writeDone(out *wire.Encoder) { out.Event(func() { out.Raw("[DONE]") }) }

// chunk writes one that has a single choice, which comes from e.
func (r *reply) chunk(out *wire.Encoder, e job.Event, choice func()) {
	r.event(out, func() {
		out.Name("choices").List(choice)
		if r.runningUsage {
			r.usage(out, e.Usage)
		}
	})
}

func (r *reply) event(out *wire.Encoder, members func()) {
	_, object := r.route.objects()
	out.Event(func() { r.envelope(out, object, members) })
}

func (r *reply) envelope(out *wire.Encoder, object string, members func()) {
	out.Object(func() {
		out.Name("id").String(r.id)
		out.Name("object").String(object)
		out.Name("created").Int(int(r.created.Unix()))
		out.Name("model").String(r.ModelNames[0])
		out.Name("system_fingerprint").String(r.fingerprint)
		members()
	})
}

func (r *reply) totals(out *wire.Encoder, usage engine.Usage) {
	r.usage(out, usage)
	if r.speculation != nil {
		out.Name("metrics").Object(func() { out.Name("speculative_decoding").Value(r.speculation) })
	}
}

func (r *reply) usage(out *wire.Encoder, u engine.Usage) {
	out.Name("usage").Object(func() {
		out.Name("prompt_tokens").Int(u.PromptTokens)
		out.Name("completion_tokens").Int(u.CompletionTokens)
		out.Name("total_tokens").Int(u.PromptTokens + u.CompletionTokens)
		out.Name("prompt_tokens_details").Object(func() { out.Name("cached_tokens").Int(u.CachedTokens) })
		if r.predicted {
			out.Name("completion_tokens_details").Object(func() {
				out.Name("accepted_prediction_tokens").Int(u.AcceptedPredictionTokens)
				out.Name("rejected_prediction_tokens").Int(u.RejectedPredictionTokens)
			})
		}
	})
}

func writeFinish(out *wire.Encoder, reason engine.FinishReason) {
	if out.Name("finish_reason"); reason == "" {
		out.Null()
	} else {
		out.String(string(reason))
	}
}

// tokensAndSteps writes the members of a choice that return_token_ids and return_steps ask for.
func (r *reply) tokensAndSteps(out *wire.Encoder, e job.Event) {
	if r.returnTokenIDs && e.First {
		wire.Integers(out.Name("prompt_token_ids"), e.Prompt.Tokens)
	}
	if r.returnTokenIDs && len(e.Tokens) > 0 {
		wire.Integers(out.Name("token_ids"), e.Tokens)
	}
	if r.returnSteps && len(e.Steps) > 0 {
		r.steps(out.Name("steps"), e.Delta)
	}
}

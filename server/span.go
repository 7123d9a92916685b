package server

import (
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"hunch/engine"
	"hunch/internal/metrics"
)

// settings is what a span says of a job, which the handler does not keep.
type settings struct {
	n, maxTokens      int
	temperature, topP *float64
}

// addSpan makes a request's one span once it has ended. It continues the span of a program that mounts the handler, or
// else the caller's. Those of jobs have vLLM's name and attributes.
func (s *server) addSpan(c *client, e metrics.Exchange) {
	ctx, name := c.request.Context(), e.Route
	if !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(c.request.Header))
	}
	if c.generation != nil {
		name = "llm_request"
	}
	_, span := s.tracer.Start(ctx, name, trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(c.arrived))
	defer span.End(trace.WithTimestamp(c.arrived.Add(e.Took)))
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(attribute.String("http.route", e.Route), attribute.Int("http.response.status_code", e.Status))
	if id := c.id(); id != "" {
		span.SetAttributes(text("gen_ai.request.id", id))
	}
	if outcome := c.outcome(e); outcome >= http.StatusInternalServerError {
		span.SetStatus(codes.Error, http.StatusText(outcome))
	}
	if c.generation != nil {
		span.SetAttributes(text("gen_ai.response.model", s.options.ModelNames[0]))
		span.SetAttributes(c.generation.latencies(c.arrived, c.arrived.Add(e.Took))...)
		span.SetAttributes(c.settings.attributes()...)
		span.SetAttributes(usageAttributes(c.generation.usage())...)
	}
}

// text is an attribute that protobuf can carry: one string that is not UTF-8 would lose its whole batch of spans.
func text(key, value string) attribute.KeyValue {
	return attribute.String(key, strings.ToValidUTF8(value, "\uFFFD"))
}

func (s settings) attributes() []attribute.KeyValue {
	all := []attribute.KeyValue{attribute.Int("gen_ai.request.n", s.n)}
	if s.maxTokens > 0 {
		all = append(all, attribute.Int("gen_ai.request.max_tokens", s.maxTokens))
	}
	if s.temperature != nil {
		all = append(all, attribute.Float64("gen_ai.request.temperature", *s.temperature))
	}
	if s.topP != nil {
		all = append(all, attribute.Float64("gen_ai.request.top_p", *s.topP))
	}
	return all
}

func (g *generation) latencies(arrived, ended time.Time) []attribute.KeyValue {
	between := func(name string, from, to time.Time) attribute.KeyValue {
		return attribute.Float64("gen_ai.latency."+name, to.Sub(from).Seconds())
	}
	all := []attribute.KeyValue{between("e2e", arrived, ended)}
	if g.firstToken.IsZero() {
		return all
	}
	return append(all,
		between("time_in_queue", arrived, g.scheduled), between("time_to_first_token", arrived, g.firstToken),
		between("time_in_model_prefill", g.scheduled, g.firstToken),
		between("time_in_model_decode", g.firstToken, ended), between("time_in_model_inference", g.scheduled, ended))
}

func usageAttributes(u engine.Usage) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.Int("gen_ai.usage.prompt_tokens", u.PromptTokens),
		attribute.Int("gen_ai.usage.completion_tokens", u.CompletionTokens),
		attribute.Int("gen_ai.usage.cache_read.input_tokens", u.CachedTokens),
		attribute.Int("hunch.draft_tokens", u.DraftTokens),
		attribute.Int("hunch.accepted_tokens", u.AcceptedTokens),
	}
}

package compat_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"hunch/engine"
	"hunch/server"
)

// This file names all that the release exports, so that it stops compiling when any of it goes or changes its type.

// is compiles only if every value has exactly the type T.
func is[T any](...T) {}

func _() {
	is[func(*engine.Engine) error]((*engine.Engine).Close)
	is[func(*engine.Engine, context.Context, engine.Request) (*engine.Stream, error)]((*engine.Engine).Generate)
	is[func(*engine.Engine, bool) error]((*engine.Engine).SetSpeculation)
	is[func(*engine.Engine) bool]((*engine.Engine).SpeculationEnabled)
	is[func(*engine.Engine) engine.Info]((*engine.Engine).Info)
	is[func(*engine.Engine) engine.Stats]((*engine.Engine).Stats)
	is[func(*engine.Engine) error]((*engine.Engine).Err)
	is[func(*engine.Engine) <-chan struct{}]((*engine.Engine).Done)
	is[func(*engine.Engine, string, engine.EncodeOptions) ([]int32, error)]((*engine.Engine).Encode)
	is[func(*engine.Engine, []int32, engine.DecodeOptions) (string, error)]((*engine.Engine).Decode)
	is[func(*engine.Engine, engine.Chat) (string, error)]((*engine.Engine).RenderChat)
	is[func(*engine.Engine, int32) []byte]((*engine.Engine).TokenBytes)
	is[func(*engine.Engine, engine.Tuning) error]((*engine.Engine).Tune)
	is[func(context.Context, engine.Options, engine.Evaluation) (engine.Quality, error)](engine.Evaluate)
	is[func(context.Context, engine.Options) (*engine.Engine, error)](engine.Open)
	is[func(context.Context, engine.Options, engine.PlanOptions) (engine.Plan, error)](engine.PlanMemory)
	is[func(engine.ProposerStats) float64](engine.ProposerStats.AcceptanceRate)
	is[func(*engine.RequestError) string]((*engine.RequestError).Error)
	is[func(engine.SpeculationStats) float64](engine.SpeculationStats.AcceptanceRate)
	is[func(engine.SpeculationStats) float64](engine.SpeculationStats.AcceptanceLength)
	is[func(engine.SpeculationStats) float64](engine.SpeculationStats.Efficiency)
	is[func(engine.StepTimes) float64](engine.StepTimes.EstimatedGain)
	is[func(*engine.Stream) (engine.Delta, error)]((*engine.Stream).Next)
	is[func(*engine.Stream) (engine.Delta, error)]((*engine.Stream).Collect)
	is[func(*engine.Stream) time.Time]((*engine.Stream).Scheduled)
	is[func(*engine.Engine, server.Options) http.Handler](server.New)
	is[*error](&engine.ErrClosed)
}

// isComparable keeps a slice or a map out of a type that programs may compare with ==.
func isComparable[T comparable]() {}

func _(v engine.Chat) {
	is[*[]engine.Message](&v.Messages)
	is[*bool](&v.OmitGenerationPrompt, &v.ContinueFinalMessage)
	is[*json.RawMessage](&v.Tools)
	is[*map[string]any](&v.Variables)
}

func _(v engine.Comparison) {
	isComparable[engine.Comparison]()
	is[*float64](&v.Perplexity, &v.KLDivergence, &v.Top1Agreement)
}

func _(v engine.DecodeOptions) {
	isComparable[engine.DecodeOptions]()
	is[*bool](&v.KeepSpecialTokens, &v.Continuation)
}

func _(v engine.Delta) {
	is[*[]int32](&v.Tokens)
	is[*string](&v.Text)
	is[*engine.FinishReason](&v.Finish)
	is[*engine.Usage](&v.Usage)
	is[*[]engine.Logprobs](&v.Logprobs, &v.PromptLogprobs)
	is[*[]engine.Step](&v.Steps)
}

func _(v engine.EncodeOptions) {
	isComparable[engine.EncodeOptions]()
	is[*bool](&v.AddSpecialTokens)
}

func _(v engine.Evaluation) {
	isComparable[engine.Evaluation]()
	is[*string](&v.Text)
	is[*int](&v.MaxTokens)
	is[**engine.Options](&v.Against)
}

func _(v engine.FinishedStats) {
	isComparable[engine.FinishedStats]()
	is[*uint64](&v.Stop, &v.Length, &v.Abort, &v.NonFinite, &v.Error)
}

func _(v engine.Info) {
	isComparable[engine.Info]()
	is[*string](&v.Model, &v.Device, &v.KVCacheDType, &v.SpeculativeModel, &v.SpeculativePolicy)
	is[*int](&v.MaxModelLen, &v.Vocabulary, &v.NumBlocks, &v.BlockSize, &v.SpeculativeTokens)
	is[*bool](&v.HasTokenizer, &v.PrefixCaching, &v.DummyWeights)
	is[**float64](&v.SyntheticAcceptance)
}

func _(v engine.Logprobs) {
	is[*engine.TokenLogprob](&v.TokenLogprob)
	is[*int](&v.Rank)
	is[*[]engine.TokenLogprob](&v.Top)
}

func _(v engine.Message) {
	is[*string](&v.Role, &v.Content, &v.Name, &v.Reasoning, &v.ToolCallID)
	is[*json.RawMessage](&v.ToolCalls)
}

func _(v engine.Options) {
	is[*string](&v.Model, &v.Revision, &v.DownloadDir, &v.Tokenizer, &v.ChatTemplate, &v.Device, &v.LoadFormat,
		&v.KVCacheDType)
	is[*bool](&v.IgnoreGenerationConfig, &v.RanksShareGPU, &v.SkipTokenizerInit, &v.NoPrefixCaching)
	is[*int](&v.TensorParallelSize, &v.MaxModelLen, &v.MaxNumSeqs, &v.MaxNumBatchedTokens, &v.BlockSize, &v.NumBlocks,
		&v.MaxLogprobs)
	is[*float64](&v.GPUMemoryUtilization)
	is[**int64](&v.Seed)
	is[*engine.Speculation](&v.Speculation)
	is[*time.Duration](&v.StepTimeout)
	is[*func(engine.StepReport)](&v.OnStep)
	is[*zerolog.Logger](&v.Logger)
	is[*io.Writer](&v.Progress)
}

func _(v engine.Plan) {
	isComparable[engine.Plan]()
	is[*string](&v.Device)
	is[*int64](&v.Total, &v.Allowed, &v.Weights, &v.DraftWeights, &v.Working, &v.Cache, &v.OtherWorking, &v.OtherCache)
	is[*int](&v.CacheTokens, &v.NumBlocks, &v.MaxModelLen, &v.FullSequences, &v.FullDraftingSequences)
}

func _(v engine.PlanOptions) {
	isComparable[engine.PlanOptions]()
	is[*int64](&v.GPUMemory)
}

func _(v engine.ProposerStats) {
	isComparable[engine.ProposerStats]()
	is[*uint64](&v.Drafts, &v.DraftTokens, &v.AcceptedTokens, &v.RejectedDrafts)
}

func _(v engine.Quality) {
	isComparable[engine.Quality]()
	is[*int](&v.Tokens, &v.Window)
	is[*float64](&v.Perplexity)
	is[**engine.Comparison](&v.Against)
}

func _(v engine.Request) {
	is[*[]int32](&v.Prompt, &v.AllowedTokens, &v.StopTokens, &v.Prediction)
	is[*int](&v.MaxTokens, &v.MinTokens, &v.Choice)
	is[**float64](&v.Temperature, &v.TopP, &v.MinP, &v.RepetitionPenalty)
	is[**int](&v.TopK, &v.Logprobs, &v.PromptLogprobs, &v.SpeculativeTokens)
	is[*float64](&v.PresencePenalty, &v.FrequencyPenalty)
	is[*map[int32]float64](&v.LogitBias)
	is[**int64](&v.Seed)
	is[*[]string](&v.Stop)
	is[*bool](&v.IncludeStop, &v.IgnoreEOS, &v.KeepSpecialTokens, &v.Trace)
	is[*string](&v.CacheSalt)
}

func _(v engine.RequestError) {
	isComparable[engine.RequestError]()
	is[*string](&v.Field, &v.Message)
}

func _(v engine.Speculation) {
	isComparable[engine.Speculation]()
	is[*string](&v.Model, &v.Policy, &v.Quantization)
	is[*int](&v.Tokens, &v.MaxModelLen, &v.LookupMin, &v.LookupMax, &v.DisableByBatchSize)
	is[*bool](&v.NoLookup)
	is[**float64](&v.SyntheticAcceptance)
}

func _(v engine.SpeculationStats) {
	is[*uint64](&v.Drafts, &v.DraftTokens, &v.AcceptedTokens, &v.RejectedDrafts, &v.EmittedTokens, &v.CatchUpTokens)
	is[*[]uint64](&v.AcceptedPerPosition, &v.Lengths)
	is[*engine.UndraftedStats](&v.Undrafted)
	is[*engine.ProposerStats](&v.Model, &v.Lookup, &v.Prediction)
}

func _(v engine.Stats) {
	is[*int](&v.Running, &v.Waiting)
	is[*float64](&v.CacheUsage)
	is[*uint64](&v.Steps, &v.PromptTokens, &v.GenerationTokens, &v.Preemptions, &v.PrefixQueries, &v.PrefixHits)
	is[*engine.StepTimes](&v.Time)
	is[*engine.FinishedStats](&v.Finished)
	is[*engine.SpeculationStats](&v.Speculation)
}

func _(v engine.Step) {
	isComparable[engine.Step]()
	is[*int](&v.Tokens, &v.Drafted, &v.Accepted)
	is[*time.Duration](&v.Propose, &v.Score, &v.Verify)
}

func _(v engine.StepReport) {
	isComparable[engine.StepReport]()
	is[*time.Time](&v.Start)
	is[*time.Duration](&v.Propose, &v.Score, &v.Verify, &v.Host)
	is[*int](&v.Requests, &v.Rows, &v.Drafted, &v.Accepted, &v.Emitted)
}

func _(v engine.StepTimes) {
	isComparable[engine.StepTimes]()
	is[*time.Duration](&v.Propose, &v.Score, &v.Verify, &v.Plain)
}

func _(v engine.TokenLogprob) {
	isComparable[engine.TokenLogprob]()
	is[*int32](&v.Token)
	is[*float64](&v.Logprob)
}

func _(v engine.Tuning) {
	isComparable[engine.Tuning]()
	is[*string](&v.Policy)
	is[*int](&v.MaxNumSeqs)
}

func _(v engine.UndraftedStats) {
	isComparable[engine.UndraftedStats]()
	is[*uint64](&v.Load, &v.LowAcceptance, &v.Memory, &v.Switch, &v.NoMatch, &v.Length, &v.CatchUp, &v.Timing)
}

func _(v engine.Usage) {
	isComparable[engine.Usage]()
	is[*int](&v.PromptTokens, &v.CompletionTokens, &v.CachedTokens, &v.DraftTokens, &v.AcceptedTokens,
		&v.AcceptedPredictionTokens, &v.RejectedPredictionTokens)
}

func _(v server.Options) {
	is[*[]string](&v.ModelNames, &v.APIKeys, &v.AllowedOrigins)
	is[*server.ToolCallFormat](&v.ToolCalls)
	is[*bool](&v.SplitReasoning)
	is[*server.MetricsDetail](&v.RequestMetrics)
	is[*string](&v.AdminAPIKey)
	is[*int64](&v.MaxBodyBytes)
	is[*int](&v.MaxChoices, &v.MaxStopStrings, &v.MaxConcurrentRequests)
	is[*time.Duration](&v.ClientTimeout)
	is[*zerolog.Logger](&v.Logger)
}

func TestConstants(t *testing.T) {
	for name, c := range map[string]struct{ got, want any }{
		"DefaultAdaptiveTokens":        {engine.DefaultAdaptiveTokens, 16},
		"DefaultEvaluationWindow":      {engine.DefaultEvaluationWindow, 2048},
		"DefaultGPUMemoryUtilization":  {engine.DefaultGPUMemoryUtilization, 0.9},
		"DefaultLookupMax":             {engine.DefaultLookupMax, 4},
		"DefaultLookupMin":             {engine.DefaultLookupMin, 2},
		"DefaultMaxLogprobs":           {engine.DefaultMaxLogprobs, 20},
		"DefaultMaxNumBatchedTokens":   {engine.DefaultMaxNumBatchedTokens, 2048},
		"DefaultMaxNumSeqs":            {engine.DefaultMaxNumSeqs, 256},
		"DefaultSpeculativeTokens":     {engine.DefaultSpeculativeTokens, 5},
		"FinishLength":                 {engine.FinishLength, engine.FinishReason("length")},
		"FinishStop":                   {engine.FinishStop, engine.FinishReason("stop")},
		"DefaultClientTimeout":         {server.DefaultClientTimeout, time.Minute},
		"DefaultMaxBodyBytes":          {server.DefaultMaxBodyBytes, 16 << 20},
		"DefaultMaxChoices":            {server.DefaultMaxChoices, 256},
		"DefaultMaxConcurrentRequests": {server.DefaultMaxConcurrentRequests, 4096},
		"DefaultMaxStopStrings":        {server.DefaultMaxStopStrings, 64},
		"DetailedMetrics":              {server.DetailedMetrics, server.MetricsDetail(2)},
		"Hermes":                       {server.Hermes, server.ToolCallFormat(1)},
		"Llama3JSON":                   {server.Llama3JSON, server.ToolCallFormat(2)},
		"NoMetrics":                    {server.NoMetrics, server.MetricsDetail(0)},
		"NoToolCalls":                  {server.NoToolCalls, server.ToolCallFormat(0)},
		"SummaryMetrics":               {server.SummaryMetrics, server.MetricsDetail(1)},
	} {
		if c.got != c.want {
			t.Errorf("%s is the %T %[2]v, and was the %T %[3]v", name, c.got, c.want)
		}
	}

	// Only an untyped constant is also a float32.
	is[float32](engine.DefaultAdaptiveTokens, engine.DefaultEvaluationWindow, engine.DefaultGPUMemoryUtilization,
		engine.DefaultLookupMax, engine.DefaultLookupMin, engine.DefaultMaxLogprobs, engine.DefaultMaxNumBatchedTokens,
		engine.DefaultMaxNumSeqs, engine.DefaultSpeculativeTokens, server.DefaultMaxBodyBytes, server.DefaultMaxChoices,
		server.DefaultMaxConcurrentRequests, server.DefaultMaxStopStrings)
}

package openai

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	official "github.com/openai/openai-go/v3"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/turn"
	"hunch/server/internal/wire"
)

// A real stream joins events whenever its reader lags, so only made-up ones are sure to have a pause inside a call.
func TestAPauseDoesNotEndACall(t *testing.T) {
	d := New(job.Setup{ModelNames: []string{"m"}, MaxChoices: 1, Info: engine.Info{HasTokenizer: true}})
	j, err := d.ReadChat([]byte(`{"messages":[{"role":"user","content":"Q"}],"stream":true}`), "")
	if err != nil {
		t.Fatal(err)
	}
	parts := func(calls ...turn.Call) job.Event { return job.Event{Called: true, Piece: turn.Piece{Calls: calls}} }
	var stream strings.Builder
	out := wire.NewEncoder(&stream)
	for _, e := range []job.Event{
		{First: true},
		parts(turn.Call{ID: "1", Name: "f", Arguments: `{"a": `}),
		parts(),
		parts(turn.Call{Arguments: "1}"}, turn.Call{Index: 1, ID: "2", Name: "g", Arguments: "{"}),
		parts(),
		parts(turn.Call{Index: 1, Arguments: "}"}),
		{Called: true, Delta: engine.Delta{Finish: engine.FinishStop}},
	} {
		j.Reply.Event(out, e)
	}
	if err := out.Flush(); err != nil {
		t.Fatal(err)
	}

	var reply official.ChatCompletionAccumulator
	var finished []string
	for event := range strings.SplitSeq(strings.TrimSpace(stream.String()), "\n\n") {
		var chunk official.ChatCompletionChunk
		if err := json.Unmarshal([]byte(strings.TrimPrefix(event, "data: ")), &chunk); err != nil {
			t.Fatal(err)
		}
		reply.AddChunk(chunk)
		if call, ok := reply.JustFinishedToolCall(); ok {
			finished = append(finished, call.Name+call.Arguments)
		}
	}
	if want := []string{`f{"a": 1}`, "g{}"}; !slices.Equal(finished, want) {
		t.Errorf("the official client finished %q, want %q", finished, want)
	}
}

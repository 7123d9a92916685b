package repl

import (
	"encoding/json"
	"testing"
	"time"
)

func TestSpeedLeavesOutTheFirstChunk(t *testing.T) {
	var chunk chunk
	if err := json.Unmarshal([]byte(`{"choices":[{"token_ids":[1,2,3]}]}`), &chunk); err != nil {
		t.Fatal(err)
	}
	var reply tally
	for second := range int64(3) {
		reply.add(chunk, time.Unix(2*second, 0))
	}
	if got, want := reply.String(), "9 tokens, 1.5 tokens/s, no drafts"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

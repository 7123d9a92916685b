package main

import (
	"strings"
	"testing"
)

func TestAnswer(t *testing.T) {
	if testing.Short() {
		t.Skip("fetches and runs a real model")
	}
	const question = "What is the capital of France? Answer in one sentence."
	var out strings.Builder
	err := answer(t.Context(), &out, "HuggingFaceTB/SmolLM2-135M-Instruct", question)
	// The text is that of transformers.
	if err != nil || out.String() != "The capital of France is Paris.\n" {
		t.Errorf("got %q, %v", &out, err)
	}
}

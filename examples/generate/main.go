// Command generate embeds the engine: it answers a question, with speculation, and starts no server.
//
//	go run ./examples/generate HuggingFaceTB/SmolLM2-135M-Instruct 'Why is the sky blue?'
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"hunch/engine"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: generate MODEL QUESTION")
	}
	if err := answer(context.Background(), os.Stdout, os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func answer(ctx context.Context, out io.Writer, model, question string) error {
	e, err := engine.Open(ctx, engine.Options{
		Model: model, MaxModelLen: 1024, MaxNumSeqs: 1, Speculation: engine.Speculation{Model: "ngram"},
	})
	if err != nil {
		return err
	}
	defer e.Close()

	text, err := e.RenderChat(engine.Chat{Messages: []engine.Message{{Role: "user", Content: question}}})
	if err != nil {
		return err
	}
	prompt, err := e.Encode(text, engine.EncodeOptions{})
	if err != nil {
		return err
	}
	stream, err := e.Generate(ctx, engine.Request{Prompt: prompt, MaxTokens: 200, Temperature: new(0.0)})
	if err != nil {
		return err
	}
	for {
		delta, err := stream.Next()
		if errors.Is(err, io.EOF) {
			fmt.Fprintln(out)
			return nil
		}
		if err != nil {
			return err
		}
		fmt.Fprint(out, delta.Text)
	}
}

// Command mount serves the OpenAI API under /llm, beside a program's own routes.
//
//	go run ./examples/mount HuggingFaceTB/SmolLM2-135M-Instruct
//	curl localhost:8000/llm/v1/completions -d '{"prompt": "Once upon a time"}'
//	curl localhost:8000/tokens
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"hunch/engine"
	"hunch/server"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: mount MODEL")
	}
	e, err := engine.Open(context.Background(), engine.Options{Model: os.Args[1]})
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:8000", routes(e)))
}

func routes(e *engine.Engine) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/llm/", http.StripPrefix("/llm", server.New(e, server.Options{})))
	mux.HandleFunc("GET /tokens", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, e.Stats().GenerationTokens, "tokens so far")
	})
	return mux
}

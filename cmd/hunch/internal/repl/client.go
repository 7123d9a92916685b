package repl

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

type request struct {
	Messages    []message `json:"messages"`
	Temperature *float64  `json:"temperature,omitempty"`
	MaxTokens   int       `json:"max_tokens,omitempty"`

	Stream         bool `json:"stream"`
	ReturnTokenIDs bool `json:"return_token_ids"`
	ReturnSteps    bool `json:"return_steps"`
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type chunk struct {
	Choices []struct {
		Delta struct {
			Content   string
			Reasoning string `json:"reasoning_content"`
		}
		TokenIDs []int32 `json:"token_ids"`
		Steps    []step
	}
	Error struct{ Message string }
}

type step struct {
	Drafted, Accepted int
	DraftText         string `json:"draft_text"`
	OwnText           string `json:"own_text"`
}

// stream calls take with each chunk of a reply.
func (c Chat) stream(ctx context.Context, history []message, take func(chunk)) error {
	response, err := c.post(ctx, history)
	if err != nil {
		return fmt.Errorf("%w: start a server with `hunch serve`, or give its --url", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		var refusal chunk
		_ = json.NewDecoder(response.Body).Decode(&refusal) // Without a message the status has to do.
		return fmt.Errorf("%s answered %s: %s", c.URL, response.Status, refusal.Error.Message)
	}
	for events := bufio.NewReader(response.Body); ; {
		line, err := events.ReadBytes('\n')
		if err != nil {
			return fmt.Errorf("the reply broke off: %w", err)
		}
		data, isEvent := bytes.CutPrefix(bytes.TrimSpace(line), []byte("data: "))
		if !isEvent {
			continue
		}
		if string(data) == "[DONE]" {
			return nil
		}
		var chunk chunk
		if err := json.Unmarshal(data, &chunk); err != nil {
			return fmt.Errorf("%s does not answer like a Hunch server: %w", c.URL, err)
		}
		if chunk.Error.Message != "" {
			return errors.New(chunk.Error.Message)
		}
		take(chunk)
	}
}

func (c Chat) post(ctx context.Context, history []message) (*http.Response, error) {
	body, err := json.Marshal(request{
		Messages: history, Temperature: c.Temperature, MaxTokens: c.MaxTokens,
		Stream: true, ReturnTokenIDs: true, ReturnSteps: true,
	})
	if err != nil {
		return nil, err
	}
	url := strings.TrimSuffix(strings.TrimRight(c.URL, "/"), "/v1") + "/v1/chat/completions"
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	post.Header.Set("Content-Type", "application/json")
	if c.APIKey != "" {
		post.Header.Set("Authorization", "Bearer "+c.APIKey)
	}
	return http.DefaultClient.Do(post)
}

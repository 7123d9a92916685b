package main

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

type chatRequest struct {
	Messages    []chatMessage `json:"messages"`
	Temperature *float64      `json:"temperature,omitempty"`
	MaxTokens   int           `json:"max_tokens,omitempty"`

	Stream         bool `json:"stream"`
	ReturnTokenIDs bool `json:"return_token_ids"`
	ReturnSteps    bool `json:"return_steps"`
}

type chatMessage struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type chatChunk struct {
	Choices []struct {
		Delta struct {
			Content   string
			Reasoning string `json:"reasoning_content"`
		}
		TokenIDs []int32 `json:"token_ids"`
		Steps    []chatStep
	}
	Error struct{ Message string }
}

type chatStep struct {
	Drafted, Accepted int
	DraftText         string `json:"draft_text"`
	OwnText           string `json:"own_text"`
}

type chatClient struct{ url, key string }

// stream calls take with each chunk of a reply.
func (c chatClient) stream(ctx context.Context, request chatRequest, take func(chatChunk)) error {
	response, err := c.post(ctx, request)
	if err != nil {
		return fmt.Errorf("%w: start a server with `hunch serve`, or give its --url", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		var refusal chatChunk
		_ = json.NewDecoder(response.Body).Decode(&refusal) // Without a message the status has to do.
		return fmt.Errorf("%s answered %s: %s", c.url, response.Status, refusal.Error.Message)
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
		var chunk chatChunk
		if err := json.Unmarshal(data, &chunk); err != nil {
			return fmt.Errorf("%s does not answer like a Hunch server: %w", c.url, err)
		}
		if chunk.Error.Message != "" {
			return errors.New(chunk.Error.Message)
		}
		take(chunk)
	}
}

func (c chatClient) post(ctx context.Context, request chatRequest) (*http.Response, error) {
	request.Stream, request.ReturnTokenIDs, request.ReturnSteps = true, true, true
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	url := strings.TrimSuffix(strings.TrimRight(c.url, "/"), "/v1") + "/v1/chat/completions"
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	post.Header.Set("Content-Type", "application/json")
	if c.key != "" {
		post.Header.Set("Authorization", "Bearer "+c.key)
	}
	return http.DefaultClient.Do(post)
}

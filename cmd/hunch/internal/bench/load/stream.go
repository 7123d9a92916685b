package load

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

type chunk struct {
	Choices []struct {
		Delta struct {
			Role, Content, Reasoning string
			ReasoningContent         string `json:"reasoning_content"`
		}
		Text   string
		Finish string `json:"finish_reason"`
	}
	Usage *struct {
		Prompt     int `json:"prompt_tokens"`
		Completion int `json:"completion_tokens"`
	}
	Error *fault
}

// read follows a stream of events to its end. As in vLLM's benchmark each chunk with a choice is output, except one
// that only announces the assistant: some servers send that before they have read the prompt.
func (s Server) read(stream io.Reader, tick func()) (reply Reply, err error) {
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, maxEventBytes)
	counted := false
	var text strings.Builder
	for lines.Scan() {
		data, isEvent := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		if data = bytes.TrimSpace(data); !isEvent || string(data) == "[DONE]" {
			continue
		}
		var c chunk
		if err := json.Unmarshal(data, &c); err != nil {
			return reply, fmt.Errorf("an event is not a chunk of the API: %s", s.excerpt(string(data)))
		} else if c.Error != nil {
			return reply, fmt.Errorf("the stream failed: %s", s.excerpt(c.Error.message))
		}
		if c.Usage != nil {
			reply.InputTokens, reply.OutputTokens, counted = c.Usage.Prompt, c.Usage.Completion, true
		}
		if len(c.Choices) == 0 {
			continue
		}
		choice := c.Choices[0]
		if d := choice.Delta; d.Role == "" || cmp.Or(d.Content, d.Reasoning, d.ReasoningContent, choice.Finish) != "" {
			tick()
		}
		if reply.Finish = cmp.Or(choice.Finish, reply.Finish); s.KeepText {
			text.WriteString(choice.Text + choice.Delta.Content)
			reply.Text = text.String()
		}
	}
	switch {
	case lines.Err() != nil:
		return reply, fmt.Errorf("the stream broke: %w", lines.Err())
	case reply.Finish == "":
		return reply, errors.New("the stream ended without a finish_reason")
	case reply.Finish == "abort" || reply.Finish == "error":
		return reply, fmt.Errorf("the stream ended with the finish_reason %s", reply.Finish)
	case !counted:
		return reply, errors.New("the stream had no usage, so its tokens cannot be counted")
	}
	return reply, nil
}

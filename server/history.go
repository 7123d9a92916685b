package server

import (
	"context"

	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// render returns an input's text, which for a chat is what the template makes of it.
func (s *server) render(ctx context.Context, in job.Input) (string, error) {
	if in.Chat == nil {
		return in.Text, nil
	}
	chat := *in.Chat
	if wire.Value(chat.Tools).Depth() > job.MaxDepth {
		return "", refuse("tools", "tools are nested more than %d deep: flatten their schemas, as with $ref",
			job.MaxDepth)
	}
	return s.engine.RenderChatContext(ctx, chat)
}

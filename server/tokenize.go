package server

import (
	"net/http"

	"hunch/engine"
)

// largeText is the size from which texts are tokenized one at a time. That takes a core and tens of bytes for each
// byte, and several at once would take both from the running streams.
const largeText = 256 << 10

type tokenization struct {
	Count       int     `json:"count"`
	MaxModelLen int     `json:"max_model_len"`
	Tokens      []int32 `json:"tokens"`
}

// tokenize gives the ids that either completion route would run.
func (s *server) tokenize(c *client) error {
	o, err := s.readObject(c)
	if err != nil {
		return err
	}
	var text string
	isChat := o.has("messages")
	if isChat {
		text = s.render(o, takeChat(o))
	} else {
		text = required[string](o, "prompt")
	}
	tokens := s.encode(o, "prompt", text, field(o, "add_special_tokens", !isChat))
	if err := o.finish(unreadInTokenize); err != nil {
		return err
	}
	c.sendJSON(http.StatusOK, tokenization{len(tokens), s.info.MaxModelLen, tokens})
	return nil
}

func (s *server) detokenize(c *client) error {
	o, err := s.readObject(c)
	if err != nil {
		return err
	}
	tokens := required[tokenList](o, "tokens")
	if err := o.finish(nil); err != nil {
		return err
	}
	text, err := s.engine.Decode(tokens, engine.DecodeOptions{KeepSpecialTokens: true})
	if err != nil {
		return err
	}
	c.sendJSON(http.StatusOK, map[string]string{"prompt": text})
	return nil
}

// encode tokenizes the text of a field. It spares the work if the request is at fault already.
func (s *server) encode(o object, name, text string, addSpecialTokens bool) []int32 {
	if !s.info.HasTokenizer {
		o.refuse(name, "needs a tokenizer, and --skip-tokenizer-init is set: only token ids can be used")
	}
	if *o.err != nil {
		return nil
	}
	if len(text) > largeText {
		s.largeText.Lock()
		defer s.largeText.Unlock()
	}
	var tokens []int32
	tokens, *o.err = s.engine.Encode(text, engine.EncodeOptions{AddSpecialTokens: addSpecialTokens})
	return tokens
}

// render is to a chat what encode is to a text.
func (s *server) render(o object, chat engine.Chat) (text string) {
	if *o.err == nil {
		text, *o.err = s.engine.RenderChat(chat)
	}
	return text
}

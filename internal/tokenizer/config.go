package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"hunch/internal/textfile"
)

// Config is what a checkpoint says about its tokenizer outside tokenizer.json.
type Config struct {
	// SpecialTokens holds token texts by role, such as "bos_token".
	SpecialTokens map[string]string
	// ChatTemplate is the field chat_template as it is written, or nil.
	ChatTemplate json.RawMessage

	added map[int32]addedToken
	// These count only without a tokenizer.json.
	class                             string
	addsBOS, addsEOS, addsPrefixSpace bool
}

// ReadConfig reads tokenizer_config.json and special_tokens_map.json. Either may be absent.
func ReadConfig(dir string) (Config, error) {
	path := filepath.Join(dir, "tokenizer_config.json")
	fields := map[string]json.RawMessage{}
	if err := readOptional(path, &fields); err != nil {
		return Config{}, err
	}
	config := Config{SpecialTokens: map[string]string{}}
	config.ChatTemplate, config.class = fields["chat_template"], tokenText(fields["tokenizer_class"])
	isSet := func(field string) bool { return string(fields[field]) == "true" }
	config.addsBOS, config.addsEOS = isSet("add_bos_token"), isSet("add_eos_token")
	config.addsPrefixSpace = isSet("add_prefix_space")
	if added, ok := fields["added_tokens_decoder"]; ok {
		if err := json.Unmarshal(added, &config.added); err != nil {
			return Config{}, fmt.Errorf("%s: added_tokens_decoder: %w", path, err)
		}
	} else if err := readOptional(filepath.Join(dir, "special_tokens_map.json"), &fields); err != nil {
		// Only checkpoints from before added_tokens_decoder rely on that file, and there it has the last word.
		return Config{}, err
	}
	for role, value := range fields {
		if text := tokenText(value); strings.HasSuffix(role, "_token") && text != "" {
			config.SpecialTokens[role] = text
		}
	}
	return config, nil
}

func readOptional(path string, fields any) error {
	data, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, fields); err != nil {
		return fmt.Errorf("%s is damaged (%w): repair it, or download it again", path, err)
	}
	return nil
}

// tokenText reads a token that is written as a string or as an object with flags. Anything else gives "".
func tokenText(value json.RawMessage) string {
	var token addedToken
	if json.Unmarshal(value, &token.Content) != nil && json.Unmarshal(value, &token) != nil {
		return ""
	}
	return token.Content
}

// completeAdded returns the added tokens of tokenizer.json with those that only the configuration knows: ones that
// were added later, and ordinary tokens that it gives a role.
func (c Config) completeAdded(listed []addedToken, vocab map[string]int32) []addedToken {
	var added []addedToken
	texts, ids := map[string]bool{"": true}, map[int32]bool{}
	add := func(token addedToken) {
		if id, ok := vocab[token.Content]; ok {
			token.ID = id
		}
		if !texts[token.Content] {
			added = append(added, token)
			texts[token.Content], ids[token.ID] = true, true
		}
	}
	for _, token := range listed {
		add(token)
	}
	for _, id := range slices.Sorted(maps.Keys(c.added)) {
		if token := c.added[id]; !ids[id] {
			token.ID = id
			add(token)
		}
	}
	for _, role := range slices.Sorted(maps.Keys(c.SpecialTokens)) {
		if _, ok := vocab[c.SpecialTokens[role]]; ok {
			add(addedToken{Content: c.SpecialTokens[role], Special: true})
		}
	}
	return added
}

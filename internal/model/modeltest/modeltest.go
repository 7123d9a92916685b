// Package modeltest builds tiny random checkpoints for tests, and opens the device that tests run on.
//
// The tensors come from an integer generator that scripts/tiny_models.py shares, so they are the ones that
// transformers and the quantisers wrote when the expected values were computed; a test holds their digests equal.
package modeltest

import (
	"embed"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Every tiny model has this depth and tokenizer, unless Options say otherwise. Ids below 256 are bytes, and those up
// to StartID are pairs of letters.
const (
	Layers     = 3
	Vocabulary = 320
	StartID    = 318 // "<|start|>"
	EndID      = 319 // "<|end|>"
)

//go:embed configs/*.json
var configs embed.FS

// Names lists the tiny models. "llama" is the cheapest; its context, like the others', is 2,048 tokens.
func Names() []string {
	entries, _ := configs.ReadDir("configs") // embedded, so it is there
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), ".json")
	}
	return names
}

// Options vary a tiny model. A tensor's values depend only on its name and the seed, so variants share what they
// have in common. The zero value gives the model that the references were computed for.
type Options struct {
	// Seed picks other weights altogether: as a draft, a poor one.
	Seed uint64
	// Layers overrides the depth.
	Layers int
	// Padding adds ids beyond the tokenizer's. Their logits are as large as any others.
	Padding int
	// Context overrides max_position_embeddings.
	Context int
	// Shards is the number of weight files, if more than one.
	Shards int
	// Shape overrides fields of config.json before the tensors are made from it.
	Shape map[string]any
	// Config overrides fields of config.json after the tensors have been made from it.
	Config map[string]any
	// Edit changes the tensors before they are written.
	Edit func(tensors map[string]Tensor)
}

// Write puts a tiny checkpoint, with its tokenizer and chat template, in a temporary folder and returns that.
func Write(t testing.TB, name string, opts Options) string {
	t.Helper()
	config := readConfig(t, name, opts)
	var shape shape
	if err := json.Unmarshal(encode(t, config), &shape); err != nil {
		t.Fatal(err)
	}
	dir := writeFolder(t, config, generator{shape: shape, seed: opts.Seed}.tensors(), opts)
	writeTokenizer(t, dir)
	return dir
}

func writeFolder(t testing.TB, config map[string]any, tensors map[string]Tensor, opts Options) string {
	t.Helper()
	if opts.Edit != nil {
		opts.Edit(tensors)
	}
	for field, value := range opts.Config {
		config[field] = value
	}

	dir := t.TempDir()
	WriteJSON(t, dir, "config.json", config)
	WriteTensors(t, dir, tensors, opts.Shards)
	return dir
}

// WriteDraft is Write without the model's last layer, which adds the least: a draft whose greedy token is the
// target's most of the time but not always, and whose cache has another size.
func WriteDraft(t testing.TB, name string, opts Options) string {
	t.Helper()
	if opts.Layers == 0 {
		opts.Layers = Layers
	}
	opts.Layers--
	return Write(t, name, opts)
}

func readConfig(t testing.TB, name string, opts Options) map[string]any {
	t.Helper()
	text, err := configs.ReadFile("configs/" + name + ".json")
	if err != nil {
		t.Fatalf("no tiny model %q: there are %q", name, Names())
	}
	var config map[string]any
	if err := json.Unmarshal(text, &config); err != nil {
		t.Fatal(err)
	}
	maps.Copy(config, opts.Shape)
	config["vocab_size"] = Vocabulary + opts.Padding
	if opts.Layers != 0 {
		config["num_hidden_layers"] = opts.Layers
	}
	if opts.Context != 0 {
		config["max_position_embeddings"] = opts.Context
	}
	return config
}

// WriteJSON writes a value to a file of the folder.
func WriteJSON(t testing.TB, dir, name string, value any) {
	t.Helper()
	writeFile(t, dir, name, encode(t, value))
}

func encode(t testing.TB, value any) []byte {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func writeFile(t testing.TB, dir, name string, data []byte) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
		t.Fatal(err)
	}
}

package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mitchellh/go-homedir"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"hunch/internal/textfile"
)

// speculativeKeys gives the flag for each key of --speculative-config, except method.
var speculativeKeys = map[string]string{
	"model":                      "speculative-model",
	"num_speculative_tokens":     "num-speculative-tokens",
	"prompt_lookup_max":          "ngram-prompt-lookup-max",
	"prompt_lookup_min":          "ngram-prompt-lookup-min",
	"quantization":               "speculative-model-quantization",
	"max_model_len":              "speculative-max-model-len",
	"disable_by_batch_size":      "speculative-disable-by-batch-size",
	"draft_tensor_parallel_size": "speculative-draft-tensor-parallel-size",
}

func applySpeculativeConfig(set *pflag.FlagSet, text string) error {
	if text == "" {
		return nil
	}
	config, err := readSpeculativeConfig(text)
	if err != nil {
		return fmt.Errorf("--speculative-config: %w", err)
	}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		flag, known := speculativeKeys[key]
		if !known {
			return fmt.Errorf("--speculative-config: the key %q is not supported, only method, %s", key,
				strings.Join(slices.Sorted(maps.Keys(speculativeKeys)), ", "))
		}
		if err := setIfOpen(set, flag, config[key]); err != nil {
			return fmt.Errorf("--speculative-config: %s: %w", key, err)
		}
	}
	return nil
}

// readSpeculativeConfig returns the values as a command line would spell them, with the method folded into the model.
func readSpeculativeConfig(text string) (map[string]string, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &fields); err != nil {
		return nil, fmt.Errorf(`it must be a JSON object like {"method": "ngram"} (%w)`, err)
	}
	config := map[string]string{}
	for key, data := range fields {
		var value string
		if json.Unmarshal(data, &value) != nil {
			value = string(data)
		}
		if value != "" {
			config[key] = value
		}
	}
	method, model := config["method"], config["model"]
	delete(config, "method")
	isLookup := strings.Trim(model, "[]") == "ngram"
	switch method {
	case "", "draft_model", "mlp_speculator":
		if model == "" {
			return nil, errors.New(`model is missing: give a draft checkpoint, or "method": "ngram"`)
		}
	case "ngram", "[ngram]":
		if model != "" && !isLookup {
			return nil, fmt.Errorf("the method ngram uses no model, and %s is given: leave one out", model)
		}
		config["model"] = "ngram"
	default:
		return nil, fmt.Errorf("the method %s is not supported: use draft_model, mlp_speculator or ngram", method)
	}
	return config, nil
}

// setIfOpen sets a flag that has not been set.
func setIfOpen(set *pflag.FlagSet, name string, values ...string) error {
	if set.Changed(name) {
		return nil
	}
	for _, value := range values {
		if err := set.Set(name, value); err != nil {
			return err
		}
	}
	return nil
}

func applyConfigFile(set *pflag.FlagSet, path string) error {
	if path == "" {
		return nil
	}
	config, err := readConfigFile(path)
	if err != nil {
		return fmt.Errorf("--config %s: %w", path, err)
	}
	// On the command line, --x also wins over the file's no-x.
	var opposed []string
	set.Visit(func(flag *pflag.Flag) { opposed = append(opposed, "no-"+flag.Name) })
	seen := map[*pflag.Flag]bool{}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		node, flag := config[key], set.Lookup(strings.TrimLeft(key, "-"))
		switch {
		case flag == nil && nearestFlag(set, key) != "":
			err = fmt.Errorf("there is no such flag: did you mean %s?", nearestFlag(set, key))
		case flag == nil || flag.Name == "config" || flag.Name == "help":
			err = errors.New("there is no such setting; `hunch serve --help` lists the flags")
		case seen[flag]:
			err = errors.New("it is given twice")
		case slices.Contains(opposed, flag.Name):
		default:
			seen[flag], err = true, applyNode(set, flag, &node)
		}
		if err != nil {
			return fmt.Errorf("--config %s, line %d: %s: %w", path, node.Line, key, err)
		}
	}
	return nil
}

func readConfigFile(path string) (config map[string]yaml.Node, err error) {
	if path, err = homedir.Expand(path); err != nil {
		return nil, err
	}
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	if err := decoder.Decode(&config); err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("it must have lines like `max-model-len: 8192` (%w)", err)
	}
	var more any
	if err := decoder.Decode(&more); more != nil || err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.New("it holds more than one YAML document: remove the --- between them")
	}
	return config, nil
}

// applyNode takes a value as it is written wherever the flag is text, so that a revision like 1.10 stays itself.
func applyNode(set *pflag.FlagSet, flag *pflag.Flag, node *yaml.Node) error {
	node = cmp.Or(node.Alias, node)
	var values []string
	var on bool
	switch {
	case node.Tag == "!!null" && strings.HasSuffix(flag.Name, "api-key"):
		values = []string{""} // which is refused
	case node.Tag == "!!null":
	case flag.Value.Type() == "bool" && node.Decode(&on) == nil: // which also reads yes and no
		values = []string{strconv.FormatBool(on)}
	case node.Kind == yaml.ScalarNode:
		values = []string{node.Value}
	case node.Kind == yaml.SequenceNode && isList(flag):
		if err := node.Decode(&values); err != nil {
			return err
		}
	case node.Kind == yaml.MappingNode && flag.Name == "speculative-config":
		var fields map[string]any
		decodeErr := node.Decode(&fields)
		text, err := json.Marshal(fields)
		if err := cmp.Or(decodeErr, err); err != nil {
			return err
		}
		values = []string{string(text)}
	default:
		return errors.New("it takes one value: quote a text that starts with [ or {")
	}
	return setIfOpen(set, flag.Name, values...)
}

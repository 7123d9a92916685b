package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mitchellh/go-homedir"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"hunch/cmd/hunch/internal/cmdline"
	"hunch/internal/textfile"
)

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
	file := configFile{set: set, seen: map[cmdline.Spelling]bool{}, objects: map[*pflag.Flag]*cmdline.Object{}}
	set.Visit(func(flag *pflag.Flag) { file.opposed = append(file.opposed, "no-"+flag.Name) })
	for _, key := range slices.Sorted(maps.Keys(config)) {
		node := config[key]
		if err := file.apply(key, &node); err != nil {
			return fmt.Errorf("--config %s, line %d: %s: %w", path, node.Line, key, err)
		}
	}
	for flag, object := range file.objects {
		flag.Value.(*cmdline.Object).Fill(*object)
		flag.Changed = true
	}
	return nil
}

// configFile is what is known while a file is applied.
type configFile struct {
	set *pflag.FlagSet
	// opposed are the no-x of each --x on the command line, which wins over those too.
	opposed []string
	seen    map[cmdline.Spelling]bool
	// objects are gathered first, since several lines can give keys of one.
	objects map[*pflag.Flag]*cmdline.Object
}

func (c configFile) apply(key string, node *yaml.Node) error {
	s, err := cmdline.Resolve(c.set, "--"+strings.TrimLeft(key, "-"))
	switch {
	case err != nil:
		return err
	case s.Flag.Name == "config" || s.Flag.Name == "help":
		return errors.New("there is no such setting; `hunch serve --help` lists the flags")
	case c.seen[s]:
		return errors.New("it is given twice")
	case slices.Contains(c.opposed, s.Flag.Name):
		return nil
	}
	c.seen[s] = true
	values, err := readNode(s, cmp.Or(node.Alias, node))
	if err != nil || len(values) == 0 {
		return err
	}
	for i, value := range values {
		values[i] = s.Value(value)
	}
	if _, isObject := s.Flag.Value.(*cmdline.Object); isObject {
		c.objects[s.Flag] = cmp.Or(c.objects[s.Flag], new(cmdline.Object))
		return c.objects[s.Flag].Set(values[0])
	}
	return setIfOpen(c.set, s.Flag.Name, values...)
}

// readNode takes a value as it is written wherever the flag is text, so that a revision like 1.10 stays itself.
func readNode(s cmdline.Spelling, node *yaml.Node) (values []string, err error) {
	var on bool
	switch flag := s.Flag; {
	case node.Tag == "!!null" && strings.HasSuffix(flag.Name, "api-key"):
		return []string{""}, nil // which is refused
	case node.Tag == "!!null":
		return nil, nil
	case (cmdline.IsSwitch(flag) || node.Tag == "!!bool" && s.Keys != "") && node.Decode(&on) == nil:
		return []string{strconv.FormatBool(on)}, nil // from yes and no too
	case node.Kind == yaml.ScalarNode:
		return []string{node.Value}, nil
	case node.Kind == yaml.SequenceNode && (isList(flag) || cmdline.IsGreedy(flag)):
		err = node.Decode(&values)
		return values, err
	case cmdline.IsJSON(flag):
		var value any
		decodeErr := node.Decode(&value)
		text, err := json.Marshal(value)
		return []string{string(text)}, cmp.Or(decodeErr, err)
	}
	return nil, errors.New("it takes one value: quote a text that starts with [ or {")
}

func readConfigFile(path string) (config map[string]yaml.Node, err error) {
	if path, err = homedir.Expand(path); err != nil {
		return nil, err
	}
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	if json.Valid(data) {
		data = jsonString.ReplaceAllFunc(data, requote)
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

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// requote respells a string of JSON for YAML, which has no surrogate pairs and takes fewer characters bare. Each of
// Go's escapes is one of YAML's.
func requote(quoted []byte) []byte {
	return strconv.AppendQuoteToASCII(nil, cmdline.Word(quoted))
}

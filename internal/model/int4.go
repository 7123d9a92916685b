package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Int4 describes weights that are stored in four bits. The embedding table is always dense.
type Int4 struct {
	Packing Packing
	// Group is the number of inputs that share a scale and a zero, or -1 for all of a matrix's.
	Group int
	// Reordered says that a group's inputs need not be neighbours.
	Reordered bool
	// Head says that the head is packed too, unless it is exempt or tied.
	Head bool

	// A module may have been left dense if it matches one of dense, or none of only.
	dense, only []*regexp.Regexp
}

// group is the MatrixShape.Group of a quantised module with the given number of inputs.
func (q *Int4) group(in int) int {
	if q.Group == -1 {
		return in
	}
	return q.Group
}

// exempts reports whether the module may have been left dense. Quantisers match by substring, so "layers.1" also
// names layer 10 for some and not for others: only the checkpoint can settle it.
func (q *Int4) exempts(module string) bool {
	matches := func(pattern *regexp.Regexp) bool { return pattern.MatchString(module) }
	return slices.ContainsFunc(q.dense, matches) ||
		len(q.only) > 0 && module != headModule && !slices.ContainsFunc(q.only, matches)
}

func substrings(parts []string) (patterns []*regexp.Regexp) {
	for _, part := range parts {
		patterns = append(patterns, regexp.MustCompile(regexp.QuoteMeta(part)))
	}
	return patterns
}

// readInt4 returns the settings that config.json gives, else those of a quantiser's own file, else nil.
func readInt4(dir string, config commonFields) (q *Int4, err error) {
	found := false
	for _, source := range []struct {
		file, field, method string
		text                json.RawMessage
	}{
		{"config.json", ": quantization_config", "awq", config.Quantization},
		{"config.json", ": compression_config", "compressed-tensors", config.Compression},
		{"quant_config.json", "", "awq", nil},
		{"quantize_config.json", "", "gptq", nil},
	} {
		path := filepath.Join(dir, source.file)
		if source.field == "" {
			if _, err := readJSON(path, &source.text); err != nil && !found {
				return nil, err
			}
		}
		if source.text == nil || string(source.text) == "null" {
			continue
		}
		if !found {
			q, err = parseInt4(source.text, source.method)
		}
		// Quantisers read their own file first, so it may have what config.json lacks.
		if setting, isForeign := foreignInQuantisation.find(source.text); isForeign && err == nil {
			err = refuseQuantisation("%s", setting)
		}
		if found = true; err != nil {
			return nil, fmt.Errorf("%s%s: %w", path, source.field, err)
		}
	}
	if !found {
		return nil, refuseModelOpt(filepath.Join(dir, "hf_quant_config.json"))
	}
	return q, nil
}

// refuseModelOpt looks for the file that older releases of ModelOpt write in place of any setting in config.json.
func refuseModelOpt(path string) error {
	var file struct {
		Quantization struct {
			Weights string `json:"quant_algo"`
			Cache   string `json:"kv_cache_quant_algo"`
		}
	}
	if found, err := readJSON(path, &file); !found {
		return err
	}
	algorithm := cmp.Or(file.Quantization.Weights, file.Quantization.Cache)
	return fmt.Errorf("%s: %w", path, refuseQuantisation("ModelOpt's quantisation %q", algorithm))
}

func parseInt4(text []byte, defaultMethod string) (*Int4, error) {
	var named struct {
		Method string `json:"quant_method"`
		Short  string `json:"method"` // GPTQModel's
	}
	if err := decode(text, &named); err != nil {
		return nil, err
	}
	var file interface{ int4() (*Int4, error) }
	switch method := cmp.Or(named.Method, named.Short, defaultMethod); strings.ToLower(method) {
	case "awq":
		file = &awqFile{}
	case "gptq":
		file = &gptqFile{}
	case "compressed-tensors", "compressed_tensors":
		file = &compressedFile{}
	default:
		return nil, refuseQuantisation("quant_method %q", method)
	}
	if err := decode(text, file); err != nil {
		return nil, err
	}
	q, err := file.int4()
	if q != nil && q.Group < -1 {
		return nil, refuseQuantisation("group_size %d", q.Group)
	}
	return q, err
}

func refuseQuantisation(setting string, values ...any) error {
	return fmt.Errorf("%s is not supported: use an unquantised checkpoint, or one with 4-bit weights from AutoAWQ, "+
		"GPTQ or compressed-tensors' W4A16", fmt.Sprintf(setting, values...))
}

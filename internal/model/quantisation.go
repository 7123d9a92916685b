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
	selection
}

// group is the MatrixShape.Group of a quantised module with the given number of inputs.
func (q *Int4) group(in int) int {
	if q.Group == -1 {
		return in
	}
	return q.Group
}

// FP8 describes weights that are stored in e4m3. The embedding table is always dense.
type FP8 struct {
	// A block of so many outputs and inputs shares a scale. 0 stands for all of a matrix's.
	BlockOutputs, BlockInputs int
	// Activations says that the checkpoint was made to run with those in FP8 too.
	Activations bool
	selection
}

// selection is the modules that a quantiser took.
type selection struct {
	// Head says that the head is quantised too, unless it is exempt or tied.
	Head bool
	// A module may have been left dense if it matches one of dense, or none of only.
	dense, only []*regexp.Regexp
}

// exempts reports whether the module may have been left dense. Quantisers match by substring, so "layers.1" also
// names layer 10 for some and not for others: only the checkpoint can settle it.
func (q selection) exempts(module string) bool {
	names := spellings(module)
	matches := func(pattern *regexp.Regexp) bool { return slices.ContainsFunc(names, pattern.MatchString) }
	return slices.ContainsFunc(q.dense, matches) ||
		len(q.only) > 0 && module != headModule && !slices.ContainsFunc(q.only, matches)
}

func substrings(parts []string) (patterns []*regexp.Regexp) {
	for _, part := range parts {
		patterns = append(patterns, regexp.MustCompile(regexp.QuoteMeta(part)))
	}
	return patterns
}

// quantisation is how a checkpoint stores its matrices. At most one field is set.
type quantisation struct {
	int4  *Int4
	fp8   *FP8
	mxfp4 bool
}

// readQuantisation returns the settings that config.json gives, else those of a quantiser's own file.
func readQuantisation(dir string, config commonFields) (q quantisation, err error) {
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
				return q, err
			}
		}
		if source.text == nil || string(source.text) == "null" {
			continue
		}
		if !found {
			q, err = parseQuantisation(source.text, source.method)
		}
		// Quantisers read their own file first, so it may have what config.json lacks.
		if setting, isForeign := foreignInQuantisation.find(source.text); isForeign && err == nil {
			err = refuseQuantisation("%s", setting)
		}
		if err == nil {
			err = q.addExclusions(source.text)
		}
		if found = true; err != nil {
			return q, fmt.Errorf("%s%s: %w", path, source.field, err)
		}
	}
	return q.withModelOpt(filepath.Join(dir, "hf_quant_config.json"), found)
}

func parseQuantisation(text []byte, defaultMethod string) (q quantisation, err error) {
	var named struct {
		Method    string `json:"quant_method"`
		Short     string `json:"method"` // GPTQModel's
		Algorithm string `json:"quant_algo"`
	}
	if err := decode(text, &named); err != nil {
		return q, err
	}
	if named.Algorithm != "" {
		defaultMethod = modelOptMethod
	}
	var file interface{ read() (quantisation, error) }
	method := cmp.Or(named.Method, named.Short, defaultMethod)
	switch strings.ToLower(method) {
	case "awq":
		file = &awqFile{}
	case "gptq":
		file = &gptqFile{}
	case "compressed-tensors", "compressed_tensors":
		file = &compressedFile{}
	case "fp8":
		file = &fp8File{}
	case "mxfp4":
		file = &mxfp4File{}
	case modelOptMethod:
		file = &modelOptFile{}
	default:
		return q, refuseQuantisation("quant_method %q", method)
	}
	if _, isModelOpt := file.(*modelOptFile); named.Algorithm != "" && !isModelOpt {
		return q, refuseQuantisation("quant_algo %q beside quant_method %q", named.Algorithm, method)
	}
	if err := decode(text, file); err != nil {
		return q, err
	}
	if q, err = file.read(); q.int4 != nil && q.int4.Group < -1 {
		return q, refuseQuantisation("group_size %d", q.int4.Group)
	}
	return q, err
}

// mxfp4File has no settings: the format applies to all experts and to nothing else, which the tensors must bear out.
type mxfp4File struct{}

func (mxfp4File) read() (quantisation, error) { return quantisation{mxfp4: true}, nil }

func refuseQuantisation(setting string, values ...any) error {
	return fmt.Errorf("%s is not supported: use an unquantised checkpoint, one with FP8 weights, or one with 4-bit "+
		"weights from AutoAWQ, GPTQ or compressed-tensors' W4A16", fmt.Sprintf(setting, values...))
}

// Quantised reports whether the layers' matrices are int4 or FP8 on the device, but for any that are exempt.
func (c Config) Quantised() bool { return c.Int4 != nil || c.FP8 != nil || c.Quantize.Layers }

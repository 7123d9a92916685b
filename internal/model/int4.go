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
func readInt4(dir string, config commonFields) (*Int4, error) {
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
			if _, err := readJSON(path, &source.text); err != nil {
				return nil, err
			}
		}
		if source.text == nil || string(source.text) == "null" {
			continue
		}
		q, err := parseInt4(source.text, source.method)
		if err != nil {
			return nil, fmt.Errorf("%s%s: %w", path, source.field, err)
		}
		return q, nil
	}
	return nil, nil
}

func parseInt4(text []byte, defaultMethod string) (*Int4, error) {
	var named struct {
		Method string `json:"quant_method"`
	}
	if err := decode(text, &named); err != nil {
		return nil, err
	}
	var file interface{ int4() (*Int4, error) }
	switch strings.ToLower(cmp.Or(named.Method, defaultMethod)) {
	case "awq":
		file = &awqFile{}
	case "gptq":
		file = &gptqFile{}
	case "compressed-tensors", "compressed_tensors":
		file = &compressedFile{}
	default:
		return nil, refuseQuantisation("quant_method %q", named.Method)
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

// awqFile is AutoAWQ's settings, in older and newer spellings.
type awqFile struct {
	Bits      int      `json:"bits"`
	OldBits   int      `json:"w_bit"`
	Group     int      `json:"group_size"`
	OldGroup  int      `json:"q_group_size"`
	ZeroPoint *bool    `json:"zero_point"`
	Version   string   `json:"version"`
	Format    string   `json:"format"`
	Backend   string   `json:"backend"`
	Dense     []string `json:"modules_to_not_convert"`
}

// "exllama" picks another kernel for the same tensors.
var awqVersions = map[string]Packing{"gemm": AWQ, "exllama": AWQ, "gemv": AWQGEMV, "gemv_fast": AWQGEMVFast}

func (f *awqFile) int4() (*Int4, error) {
	bits, version := cmp.Or(f.Bits, f.OldBits, 4), cmp.Or(f.Version, f.Format, "gemm")
	packing, known := awqVersions[strings.ToLower(version)]
	switch {
	case bits != 4:
		return nil, refuseQuantisation("bits %d", bits)
	case !known:
		return nil, refuseQuantisation("version %q", version)
	case f.Backend == "llm-awq": // it packs in another order
		return nil, refuseQuantisation("backend %q", f.Backend)
	case f.ZeroPoint != nil && !*f.ZeroPoint:
		return nil, refuseQuantisation("zero_point false")
	}
	return &Int4{Packing: packing, Group: cmp.Or(f.Group, f.OldGroup, 128), dense: substrings(f.Dense)}, nil
}

// gptqFile is the settings of AutoGPTQ, GPTQModel and Optimum.
type gptqFile struct {
	Bits             int            `json:"bits"`
	Group            int            `json:"group_size"`
	ActivationOrder  bool           `json:"desc_act"`
	StaticGroups     bool           `json:"static_groups"`
	Format           string         `json:"format"`
	CheckpointFormat string         `json:"checkpoint_format"`
	Marlin           bool           `json:"is_marlin_format"`
	Word             string         `json:"pack_dtype"`
	Head             bool           `json:"lm_head"`
	Only             [][]string     `json:"modules_in_block_to_quantize"`
	Overrides        map[string]any `json:"dynamic"`
}

var gptqFormats = map[string]Packing{"gptq": GPTQ, "gptq_v2": GPTQv2}

func (f *gptqFile) int4() (*Int4, error) {
	format := cmp.Or(f.CheckpointFormat, f.Format, "gptq")
	packing, known := gptqFormats[strings.ToLower(format)]
	switch {
	case cmp.Or(f.Bits, 4) != 4:
		return nil, refuseQuantisation("bits %d", f.Bits)
	case !known:
		return nil, refuseQuantisation("checkpoint_format %q", format)
	case f.Marlin:
		return nil, refuseQuantisation("is_marlin_format")
	case cmp.Or(f.Word, "int32") != "int32":
		return nil, refuseQuantisation("pack_dtype %q", f.Word)
	case len(f.Overrides) > 0:
		return nil, refuseQuantisation("dynamic, which sets modules apart,")
	}
	return &Int4{
		Packing: packing, Group: cmp.Or(f.Group, 128), Reordered: f.ActivationOrder && !f.StaticGroups, Head: f.Head,
		only: substrings(slices.Concat(f.Only...)),
	}, nil
}

package model

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// compressedFile is the settings of compressed-tensors, which llm-compressor writes.
type compressedFile struct {
	Format     string                      `json:"format"`
	Schemes    map[string]compressedScheme `json:"config_groups"`
	Ignore     []string                    `json:"ignore"`
	Cache      *compressedNumbers          `json:"kv_cache_scheme"`
	Sparsity   struct{ Format string }     `json:"sparsity_config"`
	Transforms map[string]any              `json:"transform_config"`
}

type compressedScheme struct {
	Targets []string           `json:"targets"`
	Format  string             `json:"format"`
	Weights compressedNumbers  `json:"weights"`
	Inputs  *compressedNumbers `json:"input_activations"`
	Outputs *compressedNumbers `json:"output_activations"`
}

type compressedNumbers struct {
	Bits      int    `json:"num_bits"`
	Type      string `json:"type"`
	Strategy  string `json:"strategy"`
	Group     int    `json:"group_size"`
	Block     []int  `json:"block_structure"`
	Symmetric *bool  `json:"symmetric"`
	Order     any    `json:"actorder"`
	Dynamic   any    `json:"dynamic"`
}

// read finds no quantisation for a checkpoint that has only scales for the cache.
func (f *compressedFile) read() (q quantisation, err error) {
	maps.DeleteFunc(f.Schemes, func(_ string, s compressedScheme) bool { return s.roundsOnlyAttention() })
	switch {
	case cmp.Or(f.Sparsity.Format, "dense") != "dense":
		return q, refuseQuantisation("sparsity_config")
	case len(f.Transforms) > 0:
		return q, refuseQuantisation("transform_config")
	case f.Cache != nil && !f.Cache.isFP8():
		return q, refuseQuantisation("a kv_cache_scheme of %d-bit %s", f.Cache.Bits, f.Cache.Type)
	case f.Cache != nil && f.Cache.isAsymmetric():
		return q, refuseQuantisation("a kv_cache_scheme that is not symmetric")
	case len(f.Schemes) > 1:
		return q, refuseQuantisation("more than one entry in config_groups")
	case len(f.Schemes) == 0:
		return q, nil
	}
	scheme := slices.Collect(maps.Values(f.Schemes))[0]
	modules, err := scheme.selection(f.Ignore)
	if err != nil {
		return q, err
	}
	format := cmp.Or(scheme.Format, f.Format)
	if scheme.Weights.isFP8() {
		q.fp8, err = scheme.fp8(format, modules)
	} else {
		q.int4, err = scheme.int4(format, modules)
	}
	return q, err
}

func (n compressedNumbers) isFP8() bool { return n.Bits == 8 && n.Type == "float" }

func (n compressedNumbers) isAsymmetric() bool { return n.Symmetric != nil && !*n.Symmetric }

func (n compressedNumbers) isDynamic() bool { return n.Dynamic != nil && n.Dynamic != false }

// isReordered leaves out the orders that act only while quantising.
func (n compressedNumbers) isReordered() bool {
	return n.Order == true || n.Order == "group" || n.Order == "dynamic"
}

func (s compressedScheme) selection(ignore []string) (modules selection, err error) {
	if modules.dense, err = compressedPatterns(ignore); err == nil && !slices.Contains(s.Targets, "Linear") {
		modules.only, err = compressedPatterns(s.Targets)
	}
	modules.Head = modules.only == nil
	return modules, err
}

var attentionTarget = regexp.MustCompile(`(Attention|self_attn)\$?$`)

// roundsOnlyAttention recognises the scheme that comes with cache scales for each head. It is for FP8 queries, keys and
// values, and has nothing to say about weights.
func (s compressedScheme) roundsOnlyAttention() bool {
	isOther := func(target string) bool { return !attentionTarget.MatchString(target) }
	inFP8 := s.Inputs != nil && s.Inputs.isFP8()
	return inFP8 && s.Weights.Bits == 0 && s.Outputs == nil && !slices.ContainsFunc(s.Targets, isOther)
}

func (s compressedScheme) int4(format string, modules selection) (*Int4, error) {
	w := s.Weights
	q := &Int4{Packing: CompressedSymmetric, Group: w.Group, Reordered: w.isReordered(), selection: modules}
	switch {
	case format != "pack-quantized":
		return nil, refuseQuantisation("format %q", format)
	case w.Bits != 4 || cmp.Or(w.Type, "int") != "int":
		return nil, refuseQuantisation("num_bits %d of type %q", w.Bits, w.Type)
	case s.Inputs != nil || s.Outputs != nil:
		return nil, refuseQuantisation("quantising activations")
	case w.isDynamic():
		return nil, refuseQuantisation("weights that are dynamic")
	case w.Strategy == "channel":
		q.Group = -1
	case cmp.Or(w.Strategy, "group") != "group" || w.Group == 0:
		return nil, refuseQuantisation("strategy %q with group_size %d", w.Strategy, w.Group)
	}
	if w.isAsymmetric() {
		q.Packing = Compressed
	}
	return q, nil
}

func (s compressedScheme) fp8(format string, modules selection) (*FP8, error) {
	w := s.Weights
	q := &FP8{Activations: s.Inputs != nil, selection: modules}
	switch {
	case format != "float-quantized" && format != "naive-quantized": // the second has no activations
		return nil, refuseQuantisation("format %q with FP8 weights", format)
	case s.Inputs != nil && (!s.Inputs.isFP8() || s.Inputs.isAsymmetric()):
		return nil, refuseQuantisation("input_activations other than symmetric FP8")
	case s.Outputs != nil:
		return nil, refuseQuantisation("output_activations")
	case w.isDynamic() || w.isAsymmetric() || w.isReordered():
		return nil, refuseQuantisation("FP8 that is dynamic, not symmetric or in activation order")
	case w.Strategy == "tensor" || w.Strategy == "" && w.Group == 0:
		return q, nil
	case w.Strategy == "channel" || w.Group == -1:
		q.BlockOutputs = 1
		return q, nil
	case w.Strategy == "block":
		return q, q.setBlock("block_structure", w.Block)
	case cmp.Or(w.Strategy, "group") == "group":
		return q, q.setBlock("group_size", []int{1, w.Group})
	}
	return nil, refuseQuantisation("strategy %q", w.Strategy)
}

// compressedPatterns reads a list of module names and, after "re:", expressions that match the start of one.
func compressedPatterns(names []string) (patterns []*regexp.Regexp, err error) {
	for _, name := range names {
		expression, isExpression := strings.CutPrefix(name, "re:")
		if !isExpression {
			expression = regexp.QuoteMeta(name) + "$"
		}
		pattern, err := regexp.Compile("^(?:" + expression + ")")
		if err != nil {
			return nil, refuseQuantisation("the expression %q", name)
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

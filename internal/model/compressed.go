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
	Symmetric *bool  `json:"symmetric"`
	Order     any    `json:"actorder"`
	Dynamic   any    `json:"dynamic"`
}

// int4 returns nil for a checkpoint that has only scales for the cache.
func (f *compressedFile) int4() (*Int4, error) {
	maps.DeleteFunc(f.Schemes, func(_ string, s compressedScheme) bool { return s.roundsOnlyAttention() })
	switch {
	case cmp.Or(f.Sparsity.Format, "dense") != "dense":
		return nil, refuseQuantisation("sparsity_config")
	case len(f.Transforms) > 0:
		return nil, refuseQuantisation("transform_config")
	case f.Cache != nil && (f.Cache.Bits != 8 || f.Cache.Type != "float"):
		return nil, refuseQuantisation("a kv_cache_scheme of %d-bit %s", f.Cache.Bits, f.Cache.Type)
	case f.Cache != nil && f.Cache.Symmetric != nil && !*f.Cache.Symmetric:
		return nil, refuseQuantisation("a kv_cache_scheme that is not symmetric")
	case len(f.Schemes) > 1:
		return nil, refuseQuantisation("more than one entry in config_groups")
	case len(f.Schemes) == 0:
		return nil, nil
	}
	scheme := slices.Collect(maps.Values(f.Schemes))[0]
	q, err := scheme.int4(cmp.Or(scheme.Format, f.Format))
	if err != nil {
		return nil, err
	}
	if q.dense, err = compressedPatterns(f.Ignore); err != nil {
		return nil, err
	}
	if !slices.Contains(scheme.Targets, "Linear") {
		q.only, err = compressedPatterns(scheme.Targets)
	}
	q.Head = q.only == nil
	return q, err
}

var attentionTarget = regexp.MustCompile(`(Attention|self_attn)\$?$`)

// roundsOnlyAttention recognises the scheme that comes with cache scales for each head. It is for FP8 queries, keys and
// values, and has nothing to say about weights.
func (s compressedScheme) roundsOnlyAttention() bool {
	isOther := func(target string) bool { return !attentionTarget.MatchString(target) }
	inFP8 := s.Inputs != nil && s.Inputs.Bits == 8 && s.Inputs.Type == "float"
	return inFP8 && s.Weights.Bits == 0 && s.Outputs == nil && !slices.ContainsFunc(s.Targets, isOther)
}

func (s compressedScheme) int4(format string) (*Int4, error) {
	w := s.Weights
	q := &Int4{Packing: CompressedSymmetric, Group: w.Group}
	switch {
	case format != "pack-quantized":
		return nil, refuseQuantisation("format %q", format)
	case w.Bits != 4 || cmp.Or(w.Type, "int") != "int":
		return nil, refuseQuantisation("num_bits %d of type %q", w.Bits, w.Type)
	case s.Inputs != nil || s.Outputs != nil:
		return nil, refuseQuantisation("quantising activations")
	case w.Dynamic != nil && w.Dynamic != false:
		return nil, refuseQuantisation("weights that are dynamic")
	case w.Strategy == "channel":
		q.Group = -1
	case cmp.Or(w.Strategy, "group") != "group" || w.Group == 0:
		return nil, refuseQuantisation("strategy %q with group_size %d", w.Strategy, w.Group)
	}
	if w.Symmetric != nil && !*w.Symmetric {
		q.Packing = Compressed
	}
	// The other orders act only while quantising.
	q.Reordered = w.Order == true || w.Order == "group" || w.Order == "dynamic"
	return q, nil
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

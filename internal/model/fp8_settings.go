package model

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"hunch/internal/device"
)

// fp8File is the settings of quant_method fp8, which transformers, AutoFP8 and the makers of models write.
type fp8File struct {
	Activations  string   `json:"activation_scheme"`
	Block        []int    `json:"weight_block_size"`
	Element      string   `json:"fmt"`
	Scales       string   `json:"scale_fmt"`
	Cache        string   `json:"kv_cache_scheme"`
	Ignored      []string `json:"ignored_layers"`
	NotConverted []string `json:"modules_to_not_convert"`
	Tables       []string `json:"modules_to_convert"`
}

func (f *fp8File) read() (none quantisation, err error) {
	switch {
	case !slices.Contains([]string{"", "dynamic", "static"}, strings.ToLower(f.Activations)):
		return none, refuseQuantisation("activation_scheme %q", f.Activations)
	case cmp.Or(f.Element, "e4m3") != "e4m3":
		return none, refuseQuantisation("fmt %q", f.Element)
	case !slices.Contains([]string{"", "float", "ue8m0"}, f.Scales):
		return none, refuseQuantisation("scale_fmt %q", f.Scales)
	case cmp.Or(f.Cache, "static") != "static":
		return none, refuseQuantisation("kv_cache_scheme %q", f.Cache)
	case len(f.Tables) > 0:
		return none, refuseQuantisation("modules_to_convert")
	}
	q := &FP8{Activations: true, selection: withUnsaidHead()}
	for _, name := range slices.Concat(f.Ignored, f.NotConverted) {
		// A name is an expression for a module's first components, or its ending.
		start, ending := `^(?:`+strings.TrimSuffix(name, ".")+`)(?:\.|$)`, regexp.QuoteMeta(name)+`$`
		pattern, err := regexp.Compile(start + "|" + ending)
		if err != nil {
			return none, refuseQuantisation("the expression %q", name)
		}
		q.dense = append(q.dense, pattern)
	}
	if f.Block != nil {
		err = q.setBlock("weight_block_size", f.Block)
	}
	return quantisation{fp8: q}, err
}

// withUnsaidHead is for quantisers that leave the head dense without saying so.
func withUnsaidHead() selection {
	return selection{Head: true, dense: substrings([]string{headModule})}
}

// setBlock takes outputs and inputs.
func (q *FP8) setBlock(field string, block []int) error {
	if len(block) != 2 || block[0] < 1 || block[0] > mostIDs || block[1] != device.FP8Group {
		return fmt.Errorf("%s gives FP8 blocks of %v outputs and inputs, which are not supported: use a checkpoint "+
			"with a scale for each tensor, each channel or each %d inputs", field, block, device.FP8Group)
	}
	q.BlockOutputs, q.BlockInputs = block[0], block[1]
	return nil
}

const modelOptMethod = "modelopt"

// modelOptFile is ModelOpt's settings, in either form: config.json has them flat, and hf_quant_config.json nested.
type modelOptFile struct {
	modelOptFields
	Nested *modelOptFields `json:"quantization"`
}

type modelOptFields struct {
	Algorithm      string   `json:"quant_algo"`
	Group          int      `json:"group_size"`
	CacheAlgorithm string   `json:"kv_cache_quant_algo"`
	Cache          any      `json:"kv_cache_scheme"` // a name, or as in compressed-tensors
	Excluded       []string `json:"exclude_modules"`
	Ignored        []string `json:"ignore"`
}

// read finds no quantisation in a checkpoint that has only scales for the cache.
func (file *modelOptFile) read() (none quantisation, err error) {
	f := cmp.Or(file.Nested, &file.modelOptFields)
	scheme, _ := f.Cache.(map[string]any)
	switch {
	case cmp.Or(f.CacheAlgorithm, "FP8") != "FP8":
		return none, refuseQuantisation("kv_cache_quant_algo %q", f.CacheAlgorithm)
	case f.Cache != nil && f.Cache != "FP8" && (scheme["num_bits"] != 8.0 || scheme["type"] != "float"):
		return none, refuseQuantisation("a kv_cache_scheme other than FP8")
	case f.Algorithm == "" && (f.CacheAlgorithm != "" || f.Cache != nil):
		return none, nil
	}
	q := &FP8{Activations: true, selection: withUnsaidHead()}
	wildcards := strings.NewReplacer(`\*`, `.*`, `\?`, `.`)
	for _, name := range slices.Concat(f.Excluded, f.Ignored) {
		q.dense = append(q.dense, regexp.MustCompile(`(?:^|\.)`+wildcards.Replace(regexp.QuoteMeta(name))+`(?:\.|$)`))
	}
	switch strings.ToUpper(f.Algorithm) {
	case "FP8":
	case "FP8_PER_CHANNEL_PER_TOKEN":
		q.BlockOutputs = 1
	case "FP8_PB_WO":
		side := cmp.Or(f.Group, device.FP8Group)
		q.Activations, err = false, q.setBlock("group_size", []int{side, side})
	default:
		return none, refuseQuantisation("quant_algo %q", f.Algorithm)
	}
	return quantisation{fp8: q}, err
}

// withModelOpt adds ModelOpt's own file, which older releases write in place of any setting in config.json. It must
// agree with what has been found.
func (q quantisation) withModelOpt(path string, found bool) (quantisation, error) {
	var file modelOptFile
	if exists, err := readJSON(path, &file); !exists {
		return q, err
	}
	own, err := file.read()
	switch {
	case err != nil:
		return q, fmt.Errorf("%s: %w", path, err)
	case !found:
		return own, nil
	case own.fp8 == nil && q == (quantisation{}):
		return q, nil
	case own.fp8 == nil || q.fp8 == nil ||
		own.fp8.BlockOutputs != q.fp8.BlockOutputs || own.fp8.BlockInputs != q.fp8.BlockInputs:
		return q, fmt.Errorf("%s and config.json describe different weights: keep the settings that the weights have",
			path)
	}
	q.fp8.dense = append(q.fp8.dense, own.fp8.dense...)
	return q, nil
}

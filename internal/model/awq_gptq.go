package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// gridFields are what AutoAWQ, AutoGPTQ, GPTQModel and Optimum have in common, in all their spellings.
type gridFields struct {
	Bits             int    `json:"bits"`
	OldBits          int    `json:"w_bit"`
	OtherBits        int    `json:"wbits"`
	Group            int    `json:"group_size"`
	OldGroup         int    `json:"q_group_size"`
	Format           string `json:"format"`
	CheckpointFormat string `json:"checkpoint_format"`
	Head             bool   `json:"lm_head"`
}

func (f gridFields) int4(packing Packing) (*Int4, error) {
	if bits := cmp.Or(f.Bits, f.OldBits, f.OtherBits, 4); bits != 4 {
		return nil, refuseQuantisation("bits %d", bits)
	}
	// Loaders differ in which of the two they believe.
	if f.Format != "" && f.CheckpointFormat != "" && !strings.EqualFold(f.Format, f.CheckpointFormat) {
		return nil, fmt.Errorf("format is %q but checkpoint_format is %q: keep the one that the weights have",
			f.Format, f.CheckpointFormat)
	}
	return &Int4{Packing: packing, Group: cmp.Or(f.Group, f.OldGroup, 128), selection: selection{Head: f.Head}}, nil
}

// awqFile leaves out zero_point: with false the zeros are stored all the same, and are 8.
type awqFile struct {
	gridFields
	Version string   `json:"version"`
	Backend string   `json:"backend"`
	Dense   []string `json:"modules_to_not_convert"`
}

// "exllama" picks another kernel for the same tensors.
var awqVersions = map[string]Packing{"gemm": AWQ, "exllama": AWQ, "gemv": AWQGEMV, "gemv_fast": AWQGEMVFast}

func (f *awqFile) read() (none quantisation, _ error) {
	version := cmp.Or(f.Version, f.Format, f.CheckpointFormat, "gemm")
	packing, known := awqVersions[strings.ToLower(version)]
	q, err := f.int4(packing)
	switch {
	case err != nil:
		return none, err
	case !known:
		return none, refuseQuantisation("version %q", version)
	case f.Backend == "llm-awq": // it packs in another order
		return none, refuseQuantisation("backend %q", f.Backend)
	}
	q.dense = substrings(f.Dense)
	return quantisation{int4: q}, nil
}

type gptqFile struct {
	gridFields
	ActivationOrder bool       `json:"desc_act"`
	StaticGroups    bool       `json:"static_groups"`
	Marlin          bool       `json:"is_marlin_format"`
	Word            string     `json:"pack_dtype"`
	Only            [][]string `json:"modules_in_block_to_quantize"`
}

var gptqFormats = map[string]Packing{"gptq": GPTQ, "gptq_v2": GPTQv2}

func (f *gptqFile) read() (none quantisation, _ error) {
	format := cmp.Or(f.CheckpointFormat, f.Format, "gptq")
	packing, known := gptqFormats[strings.ToLower(format)]
	q, err := f.int4(packing)
	switch {
	case err != nil:
		return none, err
	case !known:
		return none, refuseQuantisation("checkpoint_format %q", format)
	case f.Marlin:
		return none, refuseQuantisation("is_marlin_format")
	case cmp.Or(f.Word, "int32") != "int32":
		return none, refuseQuantisation("pack_dtype %q", f.Word)
	}
	q.Reordered, q.only = f.ActivationOrder && !f.StaticGroups, substrings(slices.Concat(f.Only...))
	return quantisation{int4: q}, nil
}

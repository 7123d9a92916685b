package model

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// AWQ describes int4 weights in AutoAWQ's GEMM packing. The embedding table and the head are always dense.
type AWQ struct {
	// Group is the number of inputs that share a scale and a zero, or -1 for all of a matrix's.
	Group int
	// Dense is modules_to_not_convert.
	Dense []string
}

// group is the MatrixShape.Group of a quantised module with the given number of inputs.
func (a *AWQ) group(in int) int {
	if a.Group == -1 {
		return in
	}
	return a.Group
}

// exempts reports whether the module may have been left dense. Quantisers match by substring, so "layers.1" also
// names layer 10 for some and not for others: only the checkpoint can settle it.
func (a *AWQ) exempts(module string) bool {
	return slices.ContainsFunc(a.Dense, func(part string) bool { return strings.Contains(module, part) })
}

// awqFile is config.json's quantization_config, or quant_config.json with its older spellings.
type awqFile struct {
	Method    string   `json:"quant_method"`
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

// readAWQ returns the settings that config.json gave, else those of quant_config.json, else nil.
func readAWQ(dir string, file *awqFile) (*AWQ, error) {
	where := filepath.Join(dir, "config.json") + ": quantization_config"
	if file == nil {
		where, file = filepath.Join(dir, "quant_config.json"), &awqFile{}
		if found, err := readJSON(where, file); !found {
			return nil, err
		}
	}
	var setting string
	bits, version := cmp.Or(file.Bits, file.OldBits, 4), cmp.Or(file.Version, file.Format, "gemm")
	group := cmp.Or(file.Group, file.OldGroup, 128)
	switch {
	case !strings.EqualFold(cmp.Or(file.Method, "awq"), "awq"):
		setting = fmt.Sprintf("quant_method %q", file.Method)
	case bits != 4:
		setting = fmt.Sprintf("bits %d", bits)
	case !strings.EqualFold(version, "gemm"):
		setting = fmt.Sprintf("version %q", version)
	case file.Backend == "llm-awq": // it packs in another order
		setting = `backend "llm-awq"`
	case file.ZeroPoint != nil && !*file.ZeroPoint:
		setting = "zero_point false"
	case group < -1:
		setting = fmt.Sprintf("group_size %d", group)
	default:
		return &AWQ{Group: group, Dense: file.Dense}, nil
	}
	return nil, fmt.Errorf("%s: %s is not supported: use an unquantised checkpoint, or 4-bit AWQ in version gemm",
		where, setting)
}

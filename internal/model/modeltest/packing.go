package modeltest

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"
)

// packing is a quantization_config of any method.
type packing struct {
	Method    string    `json:"quant_method"`
	Version   string    `json:"version"`
	Format    string    `json:"checkpoint_format"`
	Group     int       `json:"group_size"`
	Reordered bool      `json:"desc_act"`
	Head      bool      `json:"lm_head"`
	Dense     []string  `json:"modules_to_not_convert"`
	Ignore    []string  `json:"ignore"`
	Cache     *struct{} `json:"kv_cache_scheme"`
	// These are for FP8.
	Compression string `json:"format"`
	Algorithm   string `json:"quant_algo"`
	Activations string `json:"activation_scheme"`
	Block       [2]int `json:"weight_block_size"`

	Schemes map[string]struct {
		Weights struct {
			Group     int    `json:"group_size"`
			Symmetric bool   `json:"symmetric"`
			Order     string `json:"actorder"`
			Strategy  string `json:"strategy"`
			Block     [2]int `json:"block_structure"`
		}
	} `json:"config_groups"`
}

func (p packing) packsHead() bool { return p.Head || p.Ignore != nil && len(p.Ignore) == 0 }

func (p packing) packs(module string) bool {
	names := func(part string) bool { return strings.Contains(module, part) }
	return p.Method != "" && p.Method != "mxfp4" && !slices.ContainsFunc(slices.Concat(p.Dense, p.Ignore), names)
}

// quantised is a module before it is packed, by input k, output n and group g.
type quantised struct {
	module               string
	in, out, size        int
	symmetric, reordered bool
	level                func(k, n int) int
	zero                 func(g, n int) int
	scale                func(g, n int) float64
	group                func(k int) int
}

func (g generator) quantised(module string, in, out, exponent int) quantised {
	scheme := g.Packing.Schemes["group_0"].Weights
	q := quantised{
		module: module, in: in, out: out, size: cmp.Or(max(g.Packing.Group, 0), scheme.Group, in),
		symmetric: scheme.Symmetric, reordered: g.Packing.Reordered || scheme.Order == "group",
	}
	level, zero, scale := g.stream(module+".qweight"), g.stream(module+".qzeros"), g.stream(module+".scales")
	q.level = func(k, n int) int { return level(k*out+n, 4) }
	q.zero = func(g, n int) int { return 4 + zero(g*out+n, 3) }
	q.scale = func(g, n int) float64 { return math.Ldexp(float64(64+scale(g*out+n, 6)), exponent-10) }
	step := 1
	if q.reordered {
		step = 37 // it stays prime to the inputs, and differs from layer to layer and from expert to expert
		for part := range strings.SplitSeq(module, ".") {
			index, _ := strconv.Atoi(part)
			step += 6 * index
		}
	}
	q.group = func(k int) int { return k * step % in / q.size }
	return q
}

func (g generator) pack(q quantised) {
	switch cmp.Or(strings.ToLower(g.Packing.Version), g.Packing.Method) {
	case "gemm":
		g.packGEMM(q)
	case "gemv":
		g.packGEMV(q)
	case "gemv_fast":
		g.packGEMVFast(q)
	case "gptq":
		g.packGPTQ(q)
	default:
		g.packCompressed(q)
	}
}

func (g generator) packGEMM(q quantised) {
	order := [8]int{0, 2, 4, 6, 1, 3, 5, 7}
	g.words(q.module+".qweight", q.in, q.out/8, func(k, w, i int) int { return q.level(k, 8*w+order[i]) })
	g.words(q.module+".qzeros", q.in/q.size, q.out/8, func(j, w, i int) int { return q.zero(j, 8*w+order[i]) })
	g.table(q.module+".scales", q.in/q.size, q.out, q.scale)
}

// padded gives the groups of the GEMV versions, and makes the zeros and scales of those beyond the real ones 0.
func (q *quantised) padded() int {
	groups, step, zero, scale := q.in/q.size, 8*max(128/q.size, 1), q.zero, q.scale
	exists := func(g int) int { return min(max(groups-g, 0), 1) }
	q.zero = func(g, n int) int { return exists(g) * zero(g, n) }
	q.scale = func(g, n int) float64 { return float64(exists(g)) * scale(g, n) }
	return (groups + step - 1) / step * step
}

func (g generator) packGEMV(q quantised) {
	groups := q.padded()
	g.words(q.module+".qweight", q.out, q.in/8, func(n, w, i int) int { return q.level(8*w+i, n) })
	g.words(q.module+".qzeros", q.out, groups/8, func(n, w, i int) int { return q.zero(8*w+i, n) })
	g.table(q.module+".scales", q.out, groups, func(n, j int) float64 { return q.scale(j, n) })
}

func (g generator) packGEMVFast(q quantised) {
	groups := q.padded()
	g.words(q.module+".qweight", q.out/4, q.in/2, func(block, w, i int) int {
		return q.level(w/32*64+w%8/4*32+w%4*2+i%4*8+i/4, 4*block+w%32/8)
	})
	words := g.made[q.module+".qweight"]
	g.made[q.module+".qweight"] = Tensor{Type: "I16", Shape: []int{q.out / 4, q.in}, Data: words.Data}
	g.table(q.module+".scales", groups, q.out, q.scale)
	g.table(q.module+".qzeros", groups, q.out, func(j, n int) float64 { return float64(-q.zero(j, n)) * q.scale(j, n) })
}

func (g generator) packGPTQ(q quantised) {
	less := map[string]int{"": 1, "gptq_v2": 0}[g.Packing.Format]
	g.words(q.module+".qweight", q.in/8, q.out, func(w, n, i int) int { return q.level(8*w+i, n) })
	g.words(q.module+".qzeros", q.in/q.size, q.out/8, func(j, w, i int) int { return q.zero(j, 8*w+i) - less })
	g.table(q.module+".scales", q.in/q.size, q.out, q.scale)
	g.groups(q.module+".g_idx", q)
}

func (g generator) packCompressed(q quantised) {
	g.words(q.module+".weight_packed", q.out, q.in/8, func(n, w, i int) int { return q.level(8*w+i, n) })
	g.table(q.module+".weight_scale", q.out, q.in/q.size, func(n, j int) float64 { return q.scale(j, n) })
	shape := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, uint64(q.out)), uint64(q.in))
	g.made[q.module+".weight_shape"] = Tensor{Type: "I64", Shape: []int{2}, Data: shape}
	if !q.symmetric {
		g.words(q.module+".weight_zero_point", q.out/8, q.in/q.size, func(w, j, i int) int { return q.zero(j, 8*w+i) })
	}
	if q.reordered {
		g.groups(q.module+".weight_g_idx", q)
	}
}

func (g generator) groups(name string, q quantised) {
	var data []byte
	for k := range q.in {
		data = binary.LittleEndian.AppendUint32(data, uint32(q.group(k)))
	}
	g.made[name] = Tensor{Type: "I32", Shape: []int{q.in}, Data: data}
}

func (g generator) table(name string, rows, columns int, value func(row, column int) float64) {
	g.floats(name, []int{rows, columns}, func(i int) float64 { return value(i/columns, i%columns) })
}

func (g generator) words(name string, rows, columns int, nibble func(row, column, i int) int) {
	var data []byte
	for at := range rows * columns {
		var word uint32
		for i := range 8 {
			word |= uint32(nibble(at/columns, at%columns, i)) << (4 * i)
		}
		data = binary.LittleEndian.AppendUint32(data, word)
	}
	g.made[name] = Tensor{Type: "I32", Shape: []int{rows, columns}, Data: data}
}

package modeltest

import (
	"cmp"
	"math"
)

func (p packing) isFP8() bool {
	return p.Method == "fp8" || p.Method == "modelopt" || p.Compression == "float-quantized"
}

// packFP8 makes a module in which each block has FP8's largest value.
func (g generator) packFP8(module string, in, out, exponent int) {
	const largestCode, inputScale = 0x7e, 0x1p-6
	p, scheme := g.Packing, g.Packing.Schemes["group_0"]
	block := cmp.Or(p.Block, scheme.Weights.Block, [2]int{out, in})
	if scheme.Weights.Strategy == "channel" {
		block[0] = 1
	}
	codes, draw := make([]byte, out*in), g.stream(module+".weight")
	for i := range codes {
		code := draw(i, 8)
		if codes[i] = byte(code&128 + 1 + code&127%126); i/in%block[0] == 0 && i%in%block[1] == 0 {
			codes[i] = largestCode
		}
	}
	g.made[module+".weight"] = Tensor{Type: "F8_E4M3", Shape: []int{out, in}, Data: codes}

	noise, rows, columns := g.stream(module+".scales"), (out-1)/block[0]+1, in/block[1]
	power := func(i int) float64 { return math.Ldexp(1, noise(i, 6)%3+exponent-9) }
	static := func(int) float64 { return inputScale }
	switch single := g.inSingles(); {
	case p.Method == "fp8":
		if single.floats(module+".weight_scale_inv", []int{rows, columns}, power); p.Activations == "static" {
			single.floats(module+".activation_scale", []int{}, static)
		}
	case p.Algorithm == "FP8":
		single.floats(module+".weight_scale", []int{}, func(int) float64 { return math.Ldexp(1, exponentFor(in)-7) })
		single.floats(module+".input_scale", []int{}, static)
	case p.Algorithm == "FP8_PB_WO":
		single.floats(module+".weight_scale", []int{rows, 1, columns, 1}, power)
	case p.Method == "modelopt":
		single.floats(module+".weight_scale", []int{rows}, power)
	default:
		shape := []int{rows, columns}
		if scheme.Weights.Strategy == "tensor" {
			shape = shape[:1]
			g.floats(module+".input_scale", shape, static)
		}
		g.floats(module+".weight_scale", shape, func(i int) float64 {
			return math.Ldexp(float64(64+noise(i, 6)), exponent-14)
		})
	}
}

// inSingles adds its tensors to g's, in F32.
func (g generator) inSingles() generator {
	g.Type = "F32"
	return g
}

package modeltest

import "fmt"

func (g generator) experts(prefix string, fading int) {
	switch moe := prefix + "block_sparse_moe."; g.Family {
	case "mixtral":
		g.router(moe+"gate", g.LocalExperts)
		for i := range g.LocalExperts {
			expert := fmt.Sprintf(moe+"experts.%d.", i)
			g.linear(expert+"w1", g.Hidden, g.Intermediate, 1)
			g.linear(expert+"w3", g.Hidden, g.Intermediate, 0)
			g.linear(expert+"w2", g.Intermediate, g.Hidden, fading)
		}
	case "granitemoe":
		g.router(moe+"router.layer", g.LocalExperts)
		g.stacked(moe+"input_linear.weight", g.Hidden, 2*g.Intermediate, 1)
		g.stacked(moe+"output_linear.weight", g.Intermediate, g.Hidden, fading)
	case "gpt_oss":
		g.router(prefix+"mlp.router", g.LocalExperts)
		g.uniform(prefix+"mlp.router.bias", -2, g.LocalExperts)
		g.woven(prefix+"mlp.experts.gate_up_proj", g.Hidden, 2*g.Intermediate, 1)
		g.woven(prefix+"mlp.experts.down_proj", g.Intermediate, g.Hidden, fading)
	default:
		g.router(prefix+"mlp.gate", g.Experts)
		for i := range g.Experts {
			g.mlp(fmt.Sprintf(prefix+"mlp.experts.%d.", i), g.ExpertWidth, fading)
		}
	}
}

// router has decided preferences, as a trained one does. Only GPTQ packs it.
func (g generator) router(module string, experts int) {
	if g.Packing.Method != "gptq" {
		g.Packing = packing{}
	}
	g.linear(module, g.Hidden, experts, 2)
}

// stacked makes one tensor of all experts, which no quantiser packs.
func (g generator) stacked(name string, in, out, gain int) {
	g.uniform(name, gain+exponentFor(in), g.Experts+g.LocalExperts, out, in)
}

// woven is stacked as gpt-oss has it, with biases.
func (g generator) woven(name string, in, out, gain int) {
	exponent := gain + exponentFor(in)
	if g.uniform(name+"_bias", -2, g.LocalExperts, out); g.Packing.Method != "mxfp4" {
		g.uniform(name, exponent, g.LocalExperts, in, out)
		return
	}
	groups, code, power := g.LocalExperts*out*in/32, g.stream(name+"_blocks"), g.stream(name+"_scales")
	blocks, scales := make([]byte, 16*groups), make([]byte, groups)
	for i := range blocks {
		blocks[i] = byte(code(i, 8))
	}
	for i := range scales {
		scales[i] = byte(123 + exponent + power(i, 2))
	}
	g.made[name+"_blocks"] = Tensor{Type: "U8", Shape: []int{g.LocalExperts, out, in / 32, 16}, Data: blocks}
	g.made[name+"_scales"] = Tensor{Type: "U8", Shape: []int{g.LocalExperts, out, in / 32}, Data: scales}
}

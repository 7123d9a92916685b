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
		g.stacked(moe+"input_linear", g.Hidden, 2*g.Intermediate, 1)
		g.stacked(moe+"output_linear", g.Intermediate, g.Hidden, fading)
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
func (g generator) stacked(module string, in, out, gain int) {
	g.Packing = packing{}
	g.linear(module, in, g.LocalExperts*out, gain)
	t := g.made[module+".weight"]
	t.Shape = []int{g.LocalExperts, out, in}
	g.made[module+".weight"] = t
}

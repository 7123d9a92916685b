package model

import "hunch/internal/device"

// A device pairs each element of a head's first half with one of its second, and Qwen3.5 pairs those of the two halves
// of a head's first part. Scores do not depend on the order of elements, so loading puts queries and keys in the
// device's order, and the pairs that remain get no angle.

// run is some consecutive elements of a head.
type run struct {
	first, count int
	rotated      bool
}

// headOrder lists the stored elements of a query or key head, in the device's order.
func (c Config) headOrder() []run {
	turned, still := c.Rotated/2, (c.HeadSize-c.Rotated)/2
	return []run{
		{0, turned, true}, {c.Rotated, still, false},
		{turned, turned, true}, {c.Rotated + still, still, false},
	}
}

// addGatedAttention is addAttention for a query projection that has a head of gates after each of queries.
func (v *inventory) addGatedAttention(c Config, l *layer, prefix string) {
	var order []int
	for _, r := range c.headOrder() {
		for i := range r.count {
			order = append(order, r.first+i)
		}
	}
	width := c.queryWidth()
	both := c.linear(prefix+"q_proj", c.Hidden, 0, byOutputs).cut(c.QueryHeads, width, width)
	v.addAttention(c, l, prefix)
	parts := v.matrices[len(v.matrices)-1].parts
	parts[0], parts[1] = both[0].shuffled(order), parts[1].shuffled(order)
	v.addMatrix(&l.attentionGate, c.Quantize.Layers, both[1])
	v.addOrderedNorm(c, &l.queryNorm, prefix+"q_norm")
	v.addOrderedNorm(c, &l.keyNorm, prefix+"k_norm")
	v.addMatrix(&l.output, c.Quantize.Layers, c.linear(prefix+"o_proj", width, c.Hidden, byInputs))
}

// addOrderedNorm folds in the rotation's amplitude, which is only for the elements that turn.
func (v *inventory) addOrderedNorm(c Config, into *device.Norm, module string) {
	into.Epsilon = c.NormEpsilon
	norm := vectorParameter{into: &into.Weight}
	for _, r := range c.headOrder() {
		part := vectorPart{tensor: module + ".weight", size: r.count, within: []int{c.HeadSize}, first: r.first}
		if r.rotated {
			part.factor = c.Rope.Amplitude
		}
		part.offset = part.factor.Factor()
		norm.parts = append(norm.parts, part)
	}
	v.vectors = append(v.vectors, norm)
}

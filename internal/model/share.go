package model

import (
	"cmp"
	"fmt"

	"hunch/internal/checkpoint"
	"hunch/internal/device"
)

// share says which part of a model a Config describes. The zero value is the whole.
type share struct {
	rank, ranks int
	// These are the whole model's.
	queryHeads, kvHeads, slidingKVHeads, intermediate, expertWidth int
	// slicedHead gives a tied model a head of its own, which ranks can divide.
	slicedHead bool
}

// maxRanks is above the number of GPUs in any one machine.
const maxRanks = 64

// Share returns the configuration of one rank's part of a model under tensor parallelism. Its heads, its intermediate
// width and every size that follows from them are the rank's own, and it loads only in a [device.Group].
//
// Attention and states are divided by heads, the MLP and each expert by their widths, and the head by vocabulary. Every
// rank has the routers, and the whole embedding table, which saves a sum in each pass.
func (c Config) Share(rank, ranks int) (Config, error) {
	if rank < 0 || rank >= ranks {
		return Config{}, fmt.Errorf("there is no rank %d of %d", rank, ranks)
	}
	own, err := c.whole().divide(rank, ranks)
	if err == nil {
		return own, nil
	}
	var possible []int
	for n := 1; n <= min(c.whole().QueryHeads, maxRanks); n++ {
		if _, err := c.whole().divide(0, n); err == nil {
			possible = append(possible, n)
		}
	}
	return Config{}, fmt.Errorf("%w: use one of the sizes %v", err, possible)
}

func (c Config) divide(rank, ranks int) (Config, error) {
	const columnStep = 32 // of the MLP's matrices
	switch {
	case ranks == 1:
		return c, nil
	case c.QueryHeads%ranks != 0:
		return c, fmt.Errorf("%d ranks do not divide the model's %d attention heads", ranks, c.QueryHeads)
	case c.KVHeads%ranks != 0 && ranks%c.KVHeads != 0:
		return c, fmt.Errorf("%d ranks neither divide nor repeat the model's %d key heads", ranks, c.KVHeads)
	case c.Sliding.KVHeads%ranks != 0 && ranks%c.Sliding.KVHeads != 0:
		return c, fmt.Errorf("%d ranks neither divide nor repeat the %d key heads of the model's sliding layers",
			ranks, c.Sliding.KVHeads)
	case c.Intermediate%(columnStep*ranks) != 0:
		return c, fmt.Errorf("%d ranks do not divide the MLP's width of %d into multiples of %d",
			ranks, c.Intermediate, columnStep)
	case c.Recurrent.KeyHeads%ranks != 0:
		return c, fmt.Errorf("%d ranks do not divide the %d key heads of the model's recurrent layers",
			ranks, c.Recurrent.KeyHeads)
	case c.Experts.SharedWidth%(columnStep*ranks) != 0:
		return c, fmt.Errorf("%d ranks do not divide the shared expert's width of %d into multiples of %d",
			ranks, c.Experts.SharedWidth, columnStep)
	case c.Experts.Width%(columnStep*ranks) != 0:
		return c, fmt.Errorf("%d ranks do not divide an expert's width of %d into multiples of %d",
			ranks, c.Experts.Width, columnStep)
	}
	c.share = share{
		rank: rank, ranks: ranks, queryHeads: c.QueryHeads, kvHeads: c.KVHeads, slidingKVHeads: c.Sliding.KVHeads,
		intermediate: c.Intermediate, expertWidth: c.Experts.Width,
	}
	c.Experts.Width, c.Sliding.KVHeads = c.Experts.Width/ranks, (c.Sliding.KVHeads+ranks-1)/ranks
	for _, size := range c.evenSizes() {
		*size /= ranks
	}
	c.QueryHeads, c.KVHeads, c.Intermediate = c.QueryHeads/ranks, max(c.KVHeads/ranks, 1), c.Intermediate/ranks
	for _, m := range c.inventory().matrices {
		for _, part := range m.parts {
			if err := part.checkShare(); err != nil {
				return c, err
			}
		}
	}
	return c, nil
}

// evenSizes are more that ranks divide, and never repeat.
func (c *Config) evenSizes() []*int {
	return []*int{&c.Recurrent.KeyHeads, &c.Recurrent.ValueHeads, &c.Experts.SharedWidth}
}

// split reports whether other ranks hold the rest of the model.
func (c Config) split() bool { return c.share.ranks > 1 }

// whole undoes Share.
func (c Config) whole() Config {
	if s := c.share; c.split() {
		c.QueryHeads, c.KVHeads, c.Intermediate, c.share = s.queryHeads, s.kvHeads, s.intermediate, share{}
		c.Experts.Width, c.Sliding.KVHeads = s.expertWidth, s.slidingKVHeads
		for _, size := range c.evenSizes() {
			*size *= s.ranks
		}
	}
	return c
}

// sharedInventory is the whole model's, with each part narrowed to the rank's shard.
func (c Config) sharedInventory() inventory {
	whole, s := c.whole(), c.share
	whole.share.slicedHead = true
	v := whole.inventory()

	// Where key heads are fewer than ranks, neighbours hold copies of one.
	shard := func(keyHeads int) checkpoint.Shard {
		size := min(cmp.Or(keyHeads, s.ranks), s.ranks)
		return checkpoint.Shard{Rank: s.rank * size / s.ranks, Size: size}
	}
	for _, m := range v.matrices {
		for i := range m.parts {
			part := &m.parts[i]
			part.shard = shard(part.keyHeads)
			part.padded = m.into == &v.weights.head && !part.Quantised()
		}
	}
	for _, vector := range v.vectors {
		for i := range vector.parts {
			vector.parts[i].shard = shard(vector.parts[i].keyHeads)
		}
	}
	return v
}

var wholeShard = checkpoint.Shard{Rank: 0, Size: 1}

// own is the shape of what this rank holds of the part.
func (p matrixPart) own() device.MatrixShape {
	if !p.padded {
		return p.share(cmp.Or(p.shard, wholeShard))
	}
	shape, step := p.MatrixShape, wordNibbles*p.shard.Size
	shape.Out = (p.Out + step - 1) / step * wordNibbles
	return shape
}

func (p matrixPart) checkShare() error {
	own := p.own()
	switch {
	case p.split == byInputs && p.Reordered:
		return fmt.Errorf("%s was quantised in activation order, so its groups span all ranks", p.module)
	case own.Quantised() && own.In%own.Group != 0:
		return fmt.Errorf("%d ranks do not divide the %d quantisation groups of %s",
			p.shard.Size, p.In/p.Group, p.module)
	case p.split == byOutputs && !p.padded && p.Out%p.shard.Size != 0:
		return fmt.Errorf("%d ranks do not divide the %d outputs of %s", p.shard.Size, p.Out, p.module)
	}
	if err := own.Check(); err != nil {
		return fmt.Errorf("a rank's part of %s would be %w", p.module, err)
	}
	return nil
}

// read returns what this rank holds of the part.
func (p matrixPart) read(r reader) ([]device.HostMatrix, error) {
	if p.shard.Size <= 1 {
		return r.matrix(p, wholeShard)
	}
	// The checkpoint may have corrected the format since Share checked it.
	if err := p.checkShare(); err != nil {
		return nil, err
	}
	if !p.padded {
		return r.matrix(p, p.shard)
	}

	// Ranks need not divide a vocabulary. It is mapped and not read, so only the rows that are kept cost anything.
	pieces, err := r.matrix(p, wholeShard)
	if err != nil {
		return nil, err
	}
	var kept []device.HostMatrix
	shape, left := p.own(), p.own().Out
	skip, rowBytes := p.shard.Rank*shape.Out, p.In*p.Type.Size()
	for _, piece := range pieces {
		if shape.Out = min(left, piece.Out-skip); shape.Out > 0 {
			rows := piece.Weights[skip*rowBytes:][:shape.Out*rowBytes]
			kept, left = append(kept, device.HostMatrix{MatrixShape: shape, Weights: rows}), left-shape.Out
		}
		skip = max(skip-piece.Out, 0)
	}
	if shape.Out = left; left > 0 {
		kept = append(kept, device.HostMatrix{MatrixShape: shape, Weights: make([]byte, left*rowBytes)})
	}
	return kept, nil
}

// own is the number of elements that this rank holds of the part.
func (p vectorPart) own() int {
	if p.split == byOutputs {
		return p.elements() / max(p.shard.Size, 1)
	}
	return p.elements()
}

// narrow cuts a packed module's stored tensors down to a shard, so that repacking reads nothing else. It returns what
// they then hold, and the shard that is still to be taken from that. The GEMV packings pad their groups, and stay
// whole.
func (p matrixPart) narrow(stored []checkpoint.Tensor, shard checkpoint.Shard) (matrixPart, checkpoint.Shard, error) {
	var axis int // of the outputs, in the weights, the zeros and the scales alike
	switch {
	case !p.Int4() || shard.Size == 1 || p.split == replicated || p.split == byInputs && p.Reordered:
		return p, shard, nil
	case p.packing == GPTQ || p.packing == GPTQv2:
		axis = 1
	case p.packing != Compressed && p.packing != CompressedSymmetric:
		return p, shard, nil
	}
	if p.split == byInputs {
		if axis = 1 - axis; p.Group == p.In {
			stored = stored[:1] // every rank's inputs lie in the one group
		}
	}
	for i, t := range stored {
		if t.Name == "" {
			continue
		}
		var err error
		if stored[i], err = t.Slice(axis, shard); err != nil {
			return p, shard, err
		}
	}
	p.MatrixShape = p.share(shard)
	return p, wholeShard, nil
}

package kernels

import (
	"slices"

	"hunch/internal/device"
)

func (b *bench) logitRows() []int {
	return slices.DeleteFunc(slices.Clone(b.options.Rows), func(rows int) bool { return rows > maxLogitRows })
}

// head times the head in 16 bits, as a target has it, and in int4, as a draft may. Like sampling it is never recorded.
func (b *bench) head() {
	counts, c := b.logitRows(), b.config
	if !b.options.wants(Head) || len(counts) == 0 {
		return
	}
	op := device.Head{
		In: b.activations(slices.Max(counts), c.Hidden), Out: b.alloc(4 * int64(slices.Max(counts)*c.Vocabulary)),
	}
	for _, variant := range []struct {
		name  string
		group int
	}{{"16-bit", 0}, {"int4", 128}} {
		shape := device.MatrixShape{In: c.Hidden, Out: c.Vocabulary, Type: device.F16, Group: variant.group}
		if shape.Check() != nil {
			continue // no model of these sizes has such a head
		}
		const mostCopies = 4
		weights := make([]device.Matrix, coldCopies(weightBytes(shape), mostCopies))
		for i := range weights {
			weights[i] = b.matrix(shape)
		}
		for _, count := range counts {
			op.Rows = make([]int32, count)
			for i := range op.Rows {
				op.Rows[i] = int32(i)
			}
			seconds := b.timeCalls(func() {
				for _, op.Weight = range weights {
					b.dev.Head(op)
				}
			})
			b.emit(Result{
				Operation: Head, Case: variant.name, Rows: count, Layers: 1, Seconds: seconds / float64(len(weights)),
				Bytes: weightBytes(shape), FLOPs: productFLOPs(shape, count),
			})
		}
	}
}

// sample times draws, and the checks of rejection sampling, on logits that are nearly flat: the worst case of top-p.
func (b *bench) sample() {
	counts, width := b.logitRows(), b.config.Vocabulary
	if !b.options.wants(Sample) || len(counts) == 0 {
		return
	}
	most := slices.Max(counts)
	// The draft's logits are the later half. Its tokens are the later half of the slots, all id 0.
	logits := device.Logits{Buffer: b.noise(2*most*width, device.F32), Width: width, Drawable: width}
	tokens := b.upload(make([]float32, 2*most))
	nucleus := device.Filter{Temperature: 0.8, TopP: 0.9}
	for _, variant := range []struct {
		name   string
		filter device.Filter
		checks bool
	}{
		{"greedy", device.Filter{TopP: 1}, false},
		{"temperature", device.Filter{Temperature: 0.8, TopP: 1}, false},
		{"top-p", nucleus, false},
		{"top-p check", nucleus, true},
	} {
		for _, count := range counts {
			op := device.Sample{Logits: logits, DraftLogits: logits, Tokens: tokens}
			for i := range int32(count) {
				draw := device.Draw{Row: i, Slot: i, Filter: variant.filter, Noise: device.Noise(b.random.Uint64())}
				if draft := int32(most) + i; variant.checks {
					op.Checks = append(op.Checks,
						device.Check{Draw: draw, DraftRow: draft, DraftSlot: draft, Accept: draw.Noise.With(1 << 32)})
				} else {
					op.Draws = append(op.Draws, draw)
				}
			}
			b.emit(Result{
				Operation: Sample, Case: variant.name, Rows: count, Layers: 1,
				Seconds: b.timeCalls(func() { b.dev.Sample(op) }),
				Bytes:   4 * int64(width) * int64(len(op.Draws)+2*len(op.Checks)),
			})
		}
	}
}

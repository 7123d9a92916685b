package model

import (
	"slices"
	"strings"

	"hunch/internal/checkpoint"
	"hunch/internal/device"
)

// weave is how gpt-oss stores an expert: the outputs of its parts take turns, and a part's are first, first + step and
// so on. Unless they are MXFP4, the outputs are also the last axis. The zero value is any other layout.
type weave struct{ first, step int }

// wovenTensors are one expert's, with the outputs of all its parts.
func (p matrixPart) wovenTensors() []storedTensor {
	outputs := p.Out * p.weave.step
	if p.Type != device.FP4 {
		return []storedTensor{{p.module, anyFloat, []int{p.In, outputs}}}
	}
	return []storedTensor{
		{p.module + "_blocks", "U8", []int{outputs, p.In / p.Group, p.Group / 2}},
		{p.module + "_scales", "U8", []int{outputs, p.In / p.Group}},
	}
}

// unstackWoven is unstack for parts with a weave, which all get the same views of their expert.
func (r *storedReader) unstackWoven(m matrixParameter) error {
	for _, own := range m.parts[0].wovenTensors() {
		suffix := strings.TrimPrefix(own.name, m.parts[0].module)
		shape := slices.Insert(own.shape, 0, m.stack.count)
		all, err := r.expect(storedTensor{m.stack.tensor + suffix, own.element, shape})
		if err != nil {
			return err
		}
		for i := range m.stack.count {
			view, err := all.Slice(0, checkpoint.Shard{Rank: i, Size: m.stack.count})
			if err != nil {
				return err
			}
			view.Shape = view.Shape[1:]
			for _, part := range m.expert(i).parts {
				r.views[part.module+suffix] = view
			}
		}
	}
	return nil
}

// unweave copies the part out of its expert's tensors.
func (p matrixPart) unweave(stored []checkpoint.Tensor) device.HostMatrix {
	m := device.HostMatrix{MatrixShape: p.MatrixShape}
	if p.Type == device.FP4 {
		m.Weights, m.Scales = p.ownRows(stored[0].Data), p.ownRows(stored[1].Data)
		return m
	}
	size, stride := p.Type.Size(), p.Out*p.weave.step
	m.Weights = make([]byte, p.In*p.Out*size)
	forOutputs(p.Out, func(first, end int) {
		for in := range p.In {
			for out := first; out < end; out++ {
				from := in*stride + out*p.weave.step + p.weave.first
				copy(m.Weights[(out*p.In+in)*size:][:size], stored[0].Data[from*size:])
			}
		}
	})
	return m
}

// ownRows picks the part's from data that has a row for each output of the expert.
func (p matrixPart) ownRows(data []byte) []byte {
	own, size := make([]byte, 0, len(data)/p.weave.step), len(data)/p.weave.step/p.Out
	for out := range p.Out {
		own = append(own, data[(out*p.weave.step+p.weave.first)*size:][:size]...)
	}
	return own
}

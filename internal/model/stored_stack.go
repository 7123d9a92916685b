package model

import (
	"fmt"

	"hunch/internal/checkpoint"
)

// checkStack is checkMatrix for every expert.
func (r *storedReader) checkStack(m matrixParameter) error {
	var err error
	if m.parts[0].weave.step > 0 {
		err = r.unstackWoven(m)
	} else if _, found := r.find(m.stack.tensor); m.stack.tensor != "" && (found || !m.stack.eitherWay) {
		err = r.unstack(m)
	}
	if err != nil {
		return err
	}
	for i := range m.stack.count {
		expert := m.expert(i)
		if err := r.checkMatrix(expert); err != nil {
			return err
		}
		m.stack.stored = append(m.stack.stored, expert.parts)
		if first, own := m.stack.stored[0][0], expert.parts[0]; own.MatrixShape != first.MatrixShape {
			return fmt.Errorf("%s: %s is %s but %s is %s: a layer's experts run together, so use a checkpoint that "+
				"has them alike", r.dir, first.module, first.format(), own.module, own.format())
		}
	}
	copy(m.parts, m.stack.stored[0])
	return nil
}

// unstack cuts the tensor that holds all experts into views, named as if each expert had tensors of its own.
func (r *storedReader) unstack(m matrixParameter) error {
	name, count, parts := m.stack.tensor, m.stack.count, len(m.parts)
	if t, _ := r.find(name); t.Type == fp8Element {
		return fmt.Errorf("%s: tensor %s has all of a layer's experts in FP8: use the 16-bit checkpoint with "+
			"--quantization fp8", t.Path(), t.Name)
	}
	all, err := r.expect(storedTensor{name, anyFloat, []int{count, parts * m.parts[0].Out, m.parts[0].In}})
	if err != nil {
		return err
	}
	all.Shape = []int{count * all.Shape[1], all.Shape[2]}
	for i := range count {
		for j, part := range m.expert(i).parts {
			view, err := all.Slice(0, checkpoint.Shard{Rank: i*parts + j, Size: count * parts})
			if err != nil {
				return err
			}
			r.views[part.module+".weight"] = view
		}
	}
	return nil
}

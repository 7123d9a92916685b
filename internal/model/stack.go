package model

import (
	"context"
	"fmt"
	"slices"

	"hunch/internal/device"
)

// stack makes a matrixParameter stand for that matrix of every expert of a layer. Its parts are then the first
// expert's, so sizing a model takes no longer for thousands of experts.
type stack struct {
	into  *device.Stack
	count int
	// tensor is set if one holds all the experts.
	tensor string
	// eitherWay is as in expertNames.
	eitherWay bool
	// stored has each expert's parts, once a checkpoint has settled their formats.
	stored [][]matrixPart
}

func (m matrixParameter) stackShape() device.StackShape {
	return device.StackShape{MatrixShape: m.shape(), Count: m.stack.count, Gated: m.gated}
}

// expert returns the matrix of one expert.
func (m matrixParameter) expert(i int) matrixParameter {
	if i < len(m.stack.stored) {
		m.parts = m.stack.stored[i]
		return m
	}
	m.parts = slices.Clone(m.parts)
	for j, part := range m.parts {
		m.parts[j].module = fmt.Sprintf(part.pattern, i)
	}
	return m
}

func (l loader) stack(ctx context.Context, m matrixParameter) (err error) {
	if *m.stack.into, err = l.dev.NewStack(m.stackShape()); err != nil {
		return err
	}
	for i := range m.stack.count {
		if err := ctx.Err(); err != nil {
			return err
		}
		parts, err := l.parts(m.expert(i))
		if err == nil {
			err = l.dev.SetExpert(*m.stack.into, i, parts...)
		}
		if l.reader.release(); err != nil {
			return fmt.Errorf("expert %d: %w", i, err)
		}
	}
	return nil
}

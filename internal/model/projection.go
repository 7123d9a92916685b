package model

import (
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"hunch/internal/checkpoint"
	"hunch/internal/device"
)

// projection is a linear module between a narrow table or head and the layers. Nothing else lies between the two, so
// loading multiplies them into one F32 matrix, and a pass never sees it.
type projection struct {
	module        string
	width, hidden int
	widens        bool // it maps width to hidden, and not hidden to width
}

func (p *projection) stored() storedTensor {
	if p.widens {
		return storedTensor{p.module + ".weight", anyFloat, []int{p.hidden, p.width}}
	}
	return storedTensor{p.module + ".weight", anyFloat, []int{p.width, p.hidden}}
}

// fold turns a [vocabulary, width] table into one of [vocabulary, hidden].
func (p *projection) fold(table, weights checkpoint.Tensor) []byte {
	general := func(rows, columns int, data []float32) blas32.General {
		return blas32.General{Rows: rows, Cols: columns, Stride: columns, Data: data}
	}
	rows, orientation := table.Shape[0], blas.NoTrans
	if p.widens {
		orientation = blas.Trans
	}
	folded := general(rows, p.hidden, make([]float32, rows*p.hidden))
	blas32.Gemm(blas.NoTrans, orientation, 1, general(rows, p.width, floats(table)),
		general(weights.Shape[0], weights.Shape[1], floats(weights)), 0, folded)
	return device.Bytes(folded.Data)
}

package device

import (
	"errors"
	"fmt"
	"slices"
)

// Matrix is a weight matrix in its back end's own layout.
type Matrix interface {
	Shape() MatrixShape
}

// MatrixShape describes a map from In inputs to Out outputs.
type MatrixShape struct {
	In, Out int
	// Type is that of the weights, or of the scales of an int4 matrix: F32, F16 or BF16. A back end whose
	// activations are F16 rounds both to F16.
	Type DType
	// Group is the number of consecutive inputs that share an int4 scale and zero: 32, 64, a multiple of 128, or In.
	// It is 0 for a dense matrix.
	Group int
	// Reordered says that an int4 matrix has a HostMatrix.Order.
	Reordered bool
}

// Int4 reports whether the weights are quantised.
func (s MatrixShape) Int4() bool { return s.Group != 0 }

// Check reports whether every back end can hold the shape.
func (s MatrixShape) Check() error {
	switch {
	case s.In <= 0 || s.Out <= 0 || s.In%32 != 0:
		return fmt.Errorf("a matrix of %d inputs and %d outputs: inputs must be a multiple of 32", s.In, s.Out)
	case s.Type != F32 && s.Type != F16 && s.Type != BF16:
		return fmt.Errorf("a matrix of type %v: it must be f32, f16 or bf16", s.Type)
	case !s.Int4() && s.Reordered:
		return errors.New("only an int4 matrix can have its inputs reordered")
	case !s.Int4():
		return nil
	case s.Out%8 != 0:
		return fmt.Errorf("an int4 matrix of %d outputs: they must be a multiple of 8", s.Out)
	case s.Group < 0 || s.In%s.Group != 0:
		return fmt.Errorf("int4 groups of %d do not divide %d inputs", s.Group, s.In)
	case s.Group != 32 && s.Group != 64 && s.Group%128 != 0 && s.Group != s.In:
		return fmt.Errorf("int4 groups of %d: they must be 32, 64, a multiple of 128 or all inputs", s.Group)
	}
	return nil
}

// HostMatrix is a matrix as checkpoints store it, contiguous and possibly unaligned.
//
// Int4 matrices are in AWQ's packing: nibbles 0 to 7 of a word hold outputs 0, 2, 4, 6, 1, 3, 5, 7, and a weight is
// (nibble − zero) × scale. A back end whose activations are F16 rounds that product to F16.
type HostMatrix struct {
	MatrixShape
	Weights []byte // dense: Type [Out, In]; int4: uint32 [In, Out/8]
	Zeros   []byte // int4: uint32 [In/Group, Out/8]
	Scales  []byte // int4: Type [In/Group, Out]
	// Order is set if Reordered: input i of the weights takes activation Order[i]. It lets a group be any inputs.
	Order []int32
}

// Check reports whether the shape is usable and the data has its size.
func (m HostMatrix) Check() error {
	if err := m.MatrixShape.Check(); err != nil {
		return err
	}
	weights, zeros, scales := m.In*m.Out*m.Type.Size(), 0, 0
	if m.Int4() {
		groups := m.In / m.Group * m.Out
		weights, zeros, scales = m.In*m.Out/2, groups/2, groups*m.Type.Size()
	}
	if len(m.Weights) != weights || len(m.Zeros) != zeros || len(m.Scales) != scales {
		return fmt.Errorf("a matrix of %d inputs and %d outputs has %d, %d and %d bytes of weights, zeros and scales, "+
			"not %d, %d and %d", m.In, m.Out, len(m.Weights), len(m.Zeros), len(m.Scales), weights, zeros, scales)
	}
	outside := func(input int32) bool { return input < 0 || int(input) >= m.In }
	if m.Reordered != (m.Order != nil) || m.Reordered && len(m.Order) != m.In || slices.ContainsFunc(m.Order, outside) {
		return fmt.Errorf("a matrix of %d inputs has an order that does not fit them", m.In)
	}
	return nil
}

// JoinedShape checks the arguments of NewMatrix and returns the shape of its result.
func JoinedShape(parts ...HostMatrix) (MatrixShape, error) {
	if len(parts) == 0 {
		return MatrixShape{}, errors.New("a matrix needs at least one part")
	}
	joined := parts[0].MatrixShape
	joined.Out = 0
	for _, part := range parts {
		if err := part.Check(); err != nil {
			return MatrixShape{}, err
		}
		if part.In != joined.In || part.Type != joined.Type || part.Group != joined.Group ||
			!slices.Equal(part.Order, parts[0].Order) {
			return MatrixShape{}, fmt.Errorf("matrices %+v and %+v cannot be joined: only their outputs may differ",
				parts[0].MatrixShape, part.MatrixShape)
		}
		joined.Out += part.Out
	}
	return joined, nil
}

// GatedShape checks the arguments of NewGatedMatrix and returns the shape of its result.
func GatedShape(gate, up HostMatrix) (MatrixShape, error) {
	if gate.Out != up.Out || gate.Out%32 != 0 {
		return MatrixShape{}, fmt.Errorf("gate and up matrices of %d and %d outputs: they must be one multiple of 32",
			gate.Out, up.Out)
	}
	return JoinedShape(gate, up)
}

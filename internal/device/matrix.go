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
	// Type is that of the weights, or of the scales of an int4 matrix. A back end whose activations are F16 rounds F32
	// and BF16 to F16. An int4 matrix's is never FP8 or FP4, and only a Stack has FP4.
	Type DType
	// Group is the number of consecutive inputs that share a scale. For int4 it is 32, 64, a multiple of 128, or In;
	// for FP8, FP8Group or In; for FP4, FP4Group. It is 0 for a dense matrix.
	Group int
	// Reordered says that an int4 matrix has a HostMatrix.Order.
	Reordered bool
	// FP8Inputs asks for FP8 arithmetic, in the layers' products with a quantised matrix. Head, Extend and Embed take
	// no such matrix, and neither does a back end whose Info.FP8Rows is 0.
	//
	// An operation of at least Info.FP8Rows rows first rounds each row of its activations, in F32: with peak = max |x|
	// and inverse = 448 / peak (0 if peak is 0), x becomes e4m3(x × inverse) × (peak / 448), to nearest even and
	// saturating. A NaN or an infinity reaches the row's results. The weights stay exact: (nibble − zero), or the e4m3
	// value, is multiplied unrounded, and each group's scale is applied to that group's sum.
	//
	// Sums are F32, except on a back end whose activations are F16. That adds up runs of 128 inputs, or of 32 if there
	// are several smaller groups, as Hopper's tensor cores do: 32 at a time, with every term and partial sum cut off 13
	// bits below the largest. An int4 weight may count there as 8 if it is less. For int4 it may also keep each run's
	// sum, and that of consecutive scaled runs, in F16, under a power of two for each output that rules out overflow.
	FP8Inputs bool
}

// FP8Group is the one Group of an FP8 matrix besides In.
const FP8Group = 128

// FP4Group is the Group of every FP4 matrix.
const FP4Group = 32

// Quantised reports whether the weights are int4, FP8 or FP4, and so have scales.
func (s MatrixShape) Quantised() bool { return s.Group != 0 }

// Int4 reports whether the weights are integers of four bits.
func (s MatrixShape) Int4() bool { return s.Quantised() && s.Type != FP8 && s.Type != FP4 }

// HostBytes is the length of each of a HostMatrix's slices.
func (s MatrixShape) HostBytes() (weights, zeros, scales int) {
	if !s.Quantised() {
		return s.In * s.Out * s.Type.Size(), 0, 0
	}
	groups := s.In / s.Group * s.Out
	switch {
	case s.Int4():
		return s.In * s.Out / 2, groups / 2, groups * s.Type.Size()
	case s.Type == FP4:
		return s.In * s.Out / 2, 0, groups
	}
	return s.In * s.Out, 0, groups * F32.Size()
}

// Check reports whether every back end can hold the shape.
func (s MatrixShape) Check() error {
	switch {
	case s.In <= 0 || s.Out <= 0 || s.In%32 != 0:
		return fmt.Errorf("a matrix of %d inputs and %d outputs: inputs must be a multiple of 32", s.In, s.Out)
	case s.Type == FP4 && (s.Group != FP4Group || s.Reordered || s.FP8Inputs):
		return fmt.Errorf("an MXFP4 matrix has groups of %d, in order, and wide inputs", FP4Group)
	case s.Type == FP4:
		return nil
	case s.Type.Size() == 0 || s.Type == FP8 && !s.Quantised():
		return fmt.Errorf("a matrix of type %v: it must be f32, f16 or bf16, or FP8 with scales", s.Type)
	case !s.Int4() && s.Reordered:
		return errors.New("only an int4 matrix can have its inputs reordered")
	case !s.Quantised() && s.FP8Inputs:
		return errors.New("only an int4 or FP8 matrix can have FP8 inputs")
	case !s.Quantised():
		return nil
	case s.Out%8 != 0:
		return fmt.Errorf("an %s matrix of %d outputs: they must be a multiple of 8", s.format(), s.Out)
	case s.Group < 0 || s.In%s.Group != 0:
		return fmt.Errorf("%s groups of %d do not divide %d inputs", s.format(), s.Group, s.In)
	case s.Type == FP8 && s.Group != FP8Group && s.Group != s.In:
		return fmt.Errorf("FP8 groups of %d: they must be %d or all inputs", s.Group, FP8Group)
	case s.Group != 32 && s.Group != 64 && s.Group%128 != 0 && s.Group != s.In:
		return fmt.Errorf("int4 groups of %d: they must be 32, 64, a multiple of 128 or all inputs", s.Group)
	}
	return nil
}

func (s MatrixShape) format() string {
	if s.Int4() {
		return "int4"
	}
	return "FP8"
}

// HostMatrix is a matrix as checkpoints store it, contiguous and possibly unaligned.
//
// Int4 matrices are in AWQ's packing: nibbles 0 to 7 of a word hold outputs 0, 2, 4, 6, 1, 3, 5, 7, and a weight is
// (nibble − zero) × scale. A back end whose activations are F16 rounds that product to F16.
//
// An FP8 weight is value × scale. A back end whose activations are F16 rounds 256 × scale to F16, and then the weight.
// No weight is rounded in FP8 arithmetic: see MatrixShape.FP8Inputs.
//
// An FP4 weight is value × 2^(scale − 127), as in MXFP4, and may count as 0 below 2⁻¹⁰⁰. A back end whose activations
// are F16 rounds it to F16, after dividing its output's scales by the least power of two that leaves none above 2.
type HostMatrix struct {
	MatrixShape
	Weights []byte // dense and FP8: Type [Out, In]; int4: uint32 [In, Out/8]; FP4: [Out, In], low nibble first
	Zeros   []byte // int4: uint32 [In/Group, Out/8]
	Scales  []byte // int4: Type [In/Group, Out]; FP8: F32 [In/Group, Out]; FP4: uint8 [Out, In/Group]
	// Order is set if Reordered: input i of the weights takes activation Order[i]. It lets a group be any inputs.
	Order []int32
}

// Check reports whether the shape is usable and the data has its size.
func (m HostMatrix) Check() error {
	if err := m.MatrixShape.Check(); err != nil {
		return err
	}
	weights, zeros, scales := m.HostBytes()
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
	shape, err := join(parts)
	if shape.Type == FP4 {
		return MatrixShape{}, errors.New("only experts can have MXFP4 weights")
	}
	return shape, err
}

func join(parts []HostMatrix) (MatrixShape, error) {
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
			part.FP8Inputs != joined.FP8Inputs || !slices.Equal(part.Order, parts[0].Order) {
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

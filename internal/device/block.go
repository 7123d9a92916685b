package device

import (
	"errors"
	"fmt"
)

// These are the variations of a block that dense MLPs and experts share.

// Gate joins the two sums g and u of a gated product, in F32. The zero value is SiLU(g) × u.
type Gate struct {
	Curve Curve
	// Slope and Limit are positive for ClampedSiLU.
	Slope, Limit float32
	// Scale multiplies the result before it is rounded to an activation, and so can keep it within F16.
	Scale Scale
}

// Curve is a kind of Gate.
type Curve uint8

// The curves. σ is the logistic function.
const (
	SiLU        Curve = iota // g σ(g) × u
	GELU                     // g σ(√(8/π) (g + 0.044715 g³)) × u, which is the approximation by tanh
	ClampedSiLU              // g σ(Slope × g) × (u + 1), once g is at most Limit and u within ±Limit
)

// Check reports whether the gate has a curve, and what that needs.
func (g Gate) Check() error {
	if g.Curve > ClampedSiLU || g.Curve == ClampedSiLU && !(g.Slope > 0 && g.Limit > 0) {
		return fmt.Errorf("the gate %+v has no known curve, or lacks a positive slope and limit", g)
	}
	return nil
}

// Sandwich is for blocks that have a norm after them as well as before. Where the block's products, with their biases
// and over all ranks, add up to sum:
//
//	Residual = Stream × (Residual + Scale × Joint(Beside + Norm(sum)))
//
// All of it is in F32, so both the sum and the stream may be far beyond F16. The zero value adds the plain sum.
type Sandwich struct {
	Norm Norm // no Bias, not Centred; all else needs its Weight
	// Beside and Joint are set together, where two blocks read the same stream.
	Beside Buffer // F32 [Rows, width]; not Residual
	Joint  Norm   // no Bias, not Centred
	Stream Scale
}

// Check reports whether the parts belong together.
func (s Sandwich) Check() error {
	switch {
	case s.Norm.Weight == nil && s != Sandwich{}:
		return errors.New("a sandwich needs a norm")
	case (s.Beside == nil) != (s.Joint.Weight == nil):
		return errors.New("a sandwich needs Beside and Joint together")
	case s.Norm.Bias != nil || s.Norm.Centred || s.Joint.Bias != nil || s.Joint.Centred:
		return errors.New("the norms of a sandwich have no Bias and are not Centred")
	}
	return nil
}

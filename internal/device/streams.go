package device

import "fmt"

// These operations move rows between models, for drafters that are fed from the target's residual stream.

// Project computes Out = Norm(In × Weight), which starts a residual stream or is a Sandwich.Beside.
type Project struct {
	Rows    int
	In      Buffer // activation [Rows, Weight.In]
	Weight  Matrix // Out is a multiple of 32
	Norm    Norm   // with no Weight it changes nothing; no Bias, not Centred
	Partial bool   // as in ProjectResidual
	Out     Buffer // F32 [Rows, Weight.Out]; not In
}

// Place writes Scale × Norm(Residual) to Width of the columns of Out, from Column on, and leaves the others as they
// are. A residual stream can outgrow F16, so rounding to that saturates.
type Place struct {
	Rows     int
	Residual Buffer // F32 [Rows, Width]
	Norm     Norm   // with no Weight it changes nothing; no Bias, not Centred
	Scale    Scale
	// NormsResidual leaves those values in Residual too.
	NormsResidual bool
	Out           Buffer // activation [Rows, OutWidth]; not Residual
	// These are multiples of 32.
	Width, Column, OutWidth int
}

// Check reports whether the columns lie within Out, and the norm is a plain one.
func (op Place) Check() error {
	if op.Width < 1 || op.Column < 0 || op.Column+op.Width > op.OutWidth || (op.Width|op.Column|op.OutWidth)%32 != 0 {
		return fmt.Errorf("%d columns from %d of %d: want multiples of 32 that fit", op.Width, op.Column, op.OutWidth)
	}
	if op.Norm.Bias != nil || op.Norm.Centred || op.Residual == op.Out {
		return fmt.Errorf("placing %d columns needs a plain norm, and an Out of its own", op.Width)
	}
	return nil
}

// Select copies rows: row First + i of Out is row Rows[i] of In. With Columns, its element j is element Columns[j] of
// that row, or Banned if there is none, which spreads the logits of a reduced vocabulary over the whole.
type Select struct {
	In      Buffer // F32 [any, Width]
	Width   int
	Rows    []int32
	Columns Buffer // int32 [OutWidth()], or nil
	Out     Buffer // F32 [any, OutWidth()]; not In
	First   int
	// Adds makes it add to Out, and add nothing where there is no element.
	Adds bool
}

// OutWidth is the length of a row of Out.
func (op Select) OutWidth() int {
	if op.Columns == nil {
		return op.Width
	}
	return int(op.Columns.Bytes() / 4)
}

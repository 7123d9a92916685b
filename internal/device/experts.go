package device

import (
	"cmp"
	"errors"
	"fmt"
)

// A mixture of experts is two operations. The routes between them stay on the device, so one graph serves whichever
// experts a batch wakes. How the rows are grouped by expert, and what lies between the two products, is the back end's
// own.

// Stack is one matrix of each of a layer's experts, in the back end's own layout.
type Stack interface {
	Shape() StackShape
}

// StackShape describes Count matrices of one shape. If they are Reordered, each has its own order.
type StackShape struct {
	MatrixShape
	Count int
	// Gated makes each the result of NewGatedMatrix, and not of NewMatrix.
	Gated bool
}

// Check reports whether every back end can hold it.
func (s StackShape) Check() error {
	if s.Count < 1 || s.Out%32 != 0 || s.Gated && s.Out%64 != 0 {
		return fmt.Errorf("%d experts of %d outputs: want at least one, and multiples of 32 outputs", s.Count, s.Out)
	}
	return s.MatrixShape.Check()
}

// CheckExpert checks the arguments of SetExpert.
func (s StackShape) CheckExpert(expert int, parts ...HostMatrix) error {
	shape, err := join(parts)
	switch {
	case err != nil:
		return err
	case s.Gated && (len(parts) != 2 || parts[0].Out != parts[1].Out):
		return errors.New("a gated expert needs a gate and an up matrix of one shape")
	case expert < 0 || expert >= s.Count || shape != s.MatrixShape:
		return fmt.Errorf("expert %d of shape %+v does not fit the stack %+v", expert, shape, s)
	}
	return nil
}

// Choice is one of the experts of a row, and the weight of its output.
type Choice struct {
	Expert int32
	Weight float32
}

// ChoiceBytes is the size of a Choice.
const ChoiceBytes = 8

// Route scores the experts by In × Weight + Bias, and gives each row the Active best in descending order, the lower of
// equal ones first. Their weights are the softmax of the scores, times Gains. A row with a score that is not finite
// still gets distinct experts, with weights of NaN.
type Route struct {
	Rows        int
	In          Buffer // activation [Rows, Weight.In]
	Weight      Matrix // Out is the number of experts; no FP8Inputs
	Bias, Gains Buffer // F32 [experts], or nil
	Active      int
	// Normalised takes the softmax over the chosen experts alone, so that their weights add up to 1.
	Normalised bool
	Routes     Buffer // Choice [Rows, Active]
}

// MixExperts is a ProjectGated and a ProjectResidual through each of a row's experts:
//
//	Residual += Scale × Σ Choice.Weight × (Gate(In × gate + bias, In × up + bias) × Down + bias)
//
// and then Out = Norm(Residual). The gated product is rounded to an activation, and the sum is in F32, in an order that
// no other row affects. An expert that no live row has chosen is not read.
type MixExperts struct {
	Rows     int
	In       Buffer // activation [Rows, hidden]
	Routes   Buffer // Choice [Rows, Active]; a live row's experts are distinct ones of the stacks
	Active   int
	Up, Down Stack // Up is Gated
	// UpBias has the gate's and then up's for each output.
	UpBias   Buffer // F32 [experts, Down.In, 2], or nil
	DownBias Buffer // F32 [experts, hidden], or nil; with Partial it counts once
	Gate     Gate
	Scale    Scale
	Sandwich Sandwich
	Norm     Norm
	// Partial is as in ProjectResidual. Every rank has the same routes, and a slice of each expert's width.
	Partial  bool
	Residual Buffer // F32 [Rows, hidden]
	Out      Buffer // activation [Rows, hidden]; may be In
}

// Check reports whether the stacks belong together, and lie within the limits.
func (op MixExperts) Check(l Limits) error {
	if op.Up == nil || op.Down == nil {
		return errors.New("experts need two stacks")
	}
	up, down := op.Up.Shape(), op.Down.Shape()
	switch {
	case !up.Gated || down.Gated || up.Count != down.Count || up.Out != 2*down.In || up.In != down.Out:
		return fmt.Errorf("the stacks %+v and %+v are not the two halves of an MLP", up, down)
	case max(up.In, down.In) > l.ExpertWidth:
		return fmt.Errorf("experts of %d by %d are outside the limits %+v", up.In, down.In, l)
	}
	return cmp.Or(op.Gate.Check(), op.Sandwich.Check(), l.CheckRoutes(op.Active, up.Count))
}

// CheckRoutes reports whether a row may choose so many of so many experts.
func (l Limits) CheckRoutes(active, experts int) error {
	if active < 1 || active > min(experts, l.ActiveExperts) || experts > l.Experts {
		return fmt.Errorf("choosing %d of %d experts is outside the limits %+v", active, experts, l)
	}
	return nil
}

package cpu

import (
	"errors"
	"fmt"

	"hunch/internal/device"
)

// stack is a matrix for each expert, nil until it is set.
type stack struct {
	device.StackShape
	owner   *backend
	experts []*matrix
}

func (s *stack) Shape() device.StackShape { return s.StackShape }

func (d *backend) StackBytes(s device.StackShape) int64 {
	return int64(s.Count) * d.MatrixBytes(s.MatrixShape)
}

func (d *backend) NewStack(s device.StackShape) (device.Stack, error) {
	if err := errors.Join(d.outsideRecord("NewStack"), s.Check()); err != nil {
		return nil, err
	}
	return &stack{StackShape: s, owner: d, experts: make([]*matrix, s.Count)}, nil
}

func (d *backend) SetExpert(s device.Stack, expert int, parts ...device.HostMatrix) error {
	own, ok := s.(*stack)
	if !ok || own.owner != d {
		return errors.New("cpu: SetExpert: the stack is not of this device")
	}
	err := errors.Join(d.outsideRecord("SetExpert"), own.CheckExpert(expert, parts...))
	var m device.Matrix
	switch {
	case err != nil:
	case own.experts[expert] != nil:
		err = fmt.Errorf("cpu: SetExpert: expert %d was set before", expert)
	case own.Gated:
		m, err = d.packGated(own.MatrixShape, parts[0], parts[1])
	default:
		m, err = d.packJoined(own.MatrixShape, parts)
	}
	if err == nil {
		own.experts[expert] = m.(*matrix)
	}
	return err
}

// stack returns the experts' matrices.
func (a *arguments) stack(field string, s device.Stack) []*matrix {
	own, ok := s.(*stack)
	if !ok || own.owner != a.device {
		a.require(false, "%s is not a stack of this device", field)
		return nil
	}
	for i, m := range own.experts {
		if m == nil {
			a.require(false, "expert %d of %s has not been set", i, field)
			return nil
		}
	}
	a.projection(own.experts[0], own.Gated)
	return own.experts
}

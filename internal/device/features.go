package device

import (
	"fmt"
	"strings"
)

// Features is a set of the parts of this contract that a back end may lack. A call that needs one of those fails
// with the error of [Info.Check], whatever its other arguments.
type Features uint

// The features.
const (
	// Experts are stacks, Route and MixExperts.
	Experts Features = 1 << iota
	// Multipliers are Embed.Scale, ProjectResidual.Scale and Temper.
	Multipliers

	AllFeatures Features = 1<<iota - 1
)

var featureNames = []string{"mixtures of experts", "scaled embeddings, blocks or logits"}

func (f Features) String() string {
	var names []string
	for i, name := range featureNames {
		if f&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, "; ")
}

// If is f where a condition holds, and else the empty set.
func (f Features) If(condition bool) Features {
	if condition {
		return f
	}
	return 0
}

// Check refuses the features that the device lacks.
func (i Info) Check(needed Features) error {
	if lacking := needed &^ i.Features; lacking != 0 {
		return fmt.Errorf("on %s Hunch has no kernels for %v: pass --device cpu, or choose another model",
			i.Name, lacking)
	}
	return nil
}

// Needs is the features that the operation uses.
func (op Embed) Needs() Features { return Multipliers.If(op.Scale.Factor() != 1) }

// Needs is the features that the operation uses.
func (op ProjectResidual) Needs() Features { return Multipliers.If(op.Scale.Factor() != 1) }

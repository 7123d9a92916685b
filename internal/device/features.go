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
	// MixedLayers is CacheShape.Sliding, with or without blocks of its own.
	MixedLayers
	// WideHeads are 256 or 512 wide.
	WideHeads
	// Sinks is Attend.Sinks.
	Sinks
	// ValueNorms is ProjectQKV.ValueNorm.
	ValueNorms
	// Gates is any Gate but the zero one.
	Gates
	// Sandwiches is any Sandwich but the zero one, and Project's Norm and Partial.
	Sandwiches
	// CappedLogits is Temper.Cap.
	CappedLogits
	// ExpertBiases are Route's Bias and Gains, and the biases of MixExperts.
	ExpertBiases
	// MXFP4 is stacks of the type FP4.
	MXFP4
	// Recurrence is CacheShape.State and Recur.
	Recurrence
	// Attenuation is Attenuate.
	Attenuation

	AllFeatures Features = 1<<iota - 1
)

var featureNames = []string{
	"mixtures of experts", "scaled embeddings, blocks or logits", "sliding and full layers in one model",
	"attention heads over 128 wide", "attention sinks", "normed values", "gates other than SiLU",
	"norms on both sides of a block", "soft-capped logits", "experts with biases or gains", "MXFP4 weights",
	"recurrent layers", "gated attention or shared experts",
}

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

// Needs is the features that a batch or an operation over the cache uses.
func (s CacheShape) Needs() Features {
	return MixedLayers.If(s.Mixed()) | WideHeads.If(s.WidestHead() > NarrowHead) | Recurrence.If(s.Recurrent())
}

// Needs is the features that NewStack uses.
func (s StackShape) Needs() Features { return Experts | MXFP4.If(s.Type == FP4) }

// Needs is the features that the operation uses, here and below.
func (op Embed) Needs() Features { return op.Scale.needs() }

func (op ProjectQKV) Needs() Features {
	return op.Cache.Needs() | MixedLayers.If(op.Sliding) | ValueNorms.If(op.ValueNorm.Weight != nil)
}

func (op Attend) Needs() Features {
	return op.Cache.Needs() | MixedLayers.If(op.Sliding) | Sinks.If(op.Sinks != nil)
}

func (op Recur) Needs() Features           { return op.Cache.Needs() | Recurrence }
func (op Attenuate) Needs() Features       { return Attenuation }
func (op ProjectGated) Needs() Features    { return op.Gate.Needs() }
func (op ProjectResidual) Needs() Features { return op.Scale.needs() | op.Sandwich.needs() }
func (op Project) Needs() Features         { return Sandwiches.If(op.Norm.Weight != nil || op.Partial) }
func (op Route) Needs() Features           { return Experts | ExpertBiases.If(op.Bias != nil || op.Gains != nil) }
func (op Temper) Needs() Features          { return Multipliers | CappedLogits.If(op.Cap != 0) }

func (op MixExperts) Needs() Features {
	return Experts | ExpertBiases.If(op.UpBias != nil || op.DownBias != nil) | op.Gate.Needs() | op.Sandwich.needs()
}

func (g Gate) Needs() Features     { return Gates.If(g != Gate{}) }
func (s Sandwich) needs() Features { return Sandwiches.If(s != Sandwich{}) }
func (s Scale) needs() Features    { return Multipliers.If(s.Factor() != 1) }

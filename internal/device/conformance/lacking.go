package conformance

import (
	"fmt"
	"strings"

	"hunch/internal/device"
)

// optional runs the cases on a back end that has the feature. Any other must refuse it by name, and never ignore it.
func optional(feature device.Features, cases, refusals func(*suite)) func(*suite) {
	return func(s *suite) {
		if s.has(feature) {
			cases(s)
		} else {
			refusals(s)
		}
	}
}

func (s *suite) has(features device.Features) bool { return s.dev.Info().Check(features) == nil }

func refusesRoute(s *suite) {
	s.wantRefusal("Route", device.Experts, func() { s.dev.Route(device.Route{}) })
}

func refusesExperts(s *suite) {
	_, err := s.dev.NewStack(device.StackShape{MatrixShape: dense(32, 32, device.F16).MatrixShape, Count: 2})
	s.wantNamed("NewStack", device.Experts, err)
	s.wantRefusal("MixExperts", device.Experts, func() { s.dev.MixExperts(device.MixExperts{}) })
}

func refusesMultipliers(s *suite) {
	enqueue := func(p probe) {
		b := device.Batch{Rows: 1, Cache: s.idleCache()}
		b.Sequences = []device.Sequence{{Count: 1, Blocks: firstBlocks(1)}}
		p.load(b)
		s.dev.SetBatch(b)
		p.enqueue(b)
	}
	s.wantRefusal("a scaled Embed", device.Multipliers, func() {
		enqueue(s.newEmbedProbe(dense(96, 101, device.F16), extras{scale: 12}, 1))
	})
	s.wantRefusal("a scaled ProjectResidual", device.Multipliers, func() {
		enqueue(s.newResidualProbe(dense(96, 64, device.F16), extras{scale: 3}, 1))
	})
	s.wantRefusal("Temper", device.Multipliers, func() { s.dev.Temper(device.Temper{}) })
}

// refusesCache requires every call that takes a cache to refuse one of the shape.
func (s *suite) refusesCache(shape device.CacheShape) {
	cache := func() device.Cache { return s.newArena(shape, 16, 1, 0).Cache }
	s.wantRefusal("SetBatch", shape.Needs(), func() {
		sequences := []device.Sequence{{Count: 1, Blocks: firstBlocks(1)}}
		s.dev.SetBatch(device.Batch{Rows: 1, Sequences: sequences, Cache: cache()})
	})
	s.wantRefusal("ProjectQKV", shape.Needs(), func() { s.dev.ProjectQKV(device.ProjectQKV{Cache: cache()}) })
	s.wantRefusal("Attend", shape.Needs(), func() { s.dev.Attend(device.Attend{Cache: cache()}) })
}

func refusesMixedLayers(s *suite) {
	shape := geometry(2, 1, 64, device.F16, device.F16)
	shape.Sliding = device.SlidingShape{Layers: 1, KVHeads: 1, HeadSize: 64, Window: 8}
	s.refusesCache(shape)
}

func refusesWideHeads(s *suite) { s.refusesCache(geometry(2, 1, 256, device.F16, device.F16)) }

func refusesSinks(s *suite) {
	s.wantRefusal("Attend", device.Sinks, func() { s.dev.Attend(device.Attend{Sinks: s.alloc(4)}) })
}

func (s *suite) anyNorm() device.Norm { return s.newNorm(64, 1e-5, extras{}).Norm }

func refusesValueNorms(s *suite) {
	s.wantRefusal("ProjectQKV", device.ValueNorms, func() {
		s.dev.ProjectQKV(device.ProjectQKV{ValueNorm: s.anyNorm()})
	})
}

func refusesGates(s *suite) {
	for _, gate := range []device.Gate{{Curve: device.GELU}, {Scale: 0.5}} {
		s.wantRefusal("ProjectGated", device.Gates, func() { s.dev.ProjectGated(device.ProjectGated{Gate: gate}) })
		s.wantRefusal("MixExperts", device.Gates, func() { s.dev.MixExperts(device.MixExperts{Gate: gate}) })
	}
}

func refusesSandwiches(s *suite) {
	sandwich := func() device.Sandwich { return device.Sandwich{Norm: s.anyNorm()} }
	s.wantRefusal("ProjectResidual", device.Sandwiches, func() {
		s.dev.ProjectResidual(device.ProjectResidual{Sandwich: sandwich()})
	})
	s.wantRefusal("MixExperts", device.Sandwiches, func() { s.dev.MixExperts(device.MixExperts{Sandwich: sandwich()}) })
	s.wantRefusal("Project", device.Sandwiches, func() { s.dev.Project(device.Project{Norm: s.anyNorm()}) })
	s.wantRefusal("Project", device.Sandwiches, func() { s.dev.Project(device.Project{Partial: true}) })
}

func refusesCappedLogits(s *suite) {
	s.wantRefusal("Temper", device.CappedLogits, func() { s.dev.Temper(device.Temper{Cap: 30}) })
}

func refusesExpertBiases(s *suite) {
	const feature = device.ExpertBiases
	s.wantRefusal("Route", feature, func() { s.dev.Route(device.Route{Bias: s.alloc(4)}) })
	s.wantRefusal("Route", feature, func() { s.dev.Route(device.Route{Gains: s.alloc(4)}) })
	s.wantRefusal("MixExperts", feature, func() { s.dev.MixExperts(device.MixExperts{UpBias: s.alloc(4)}) })
	s.wantRefusal("MixExperts", feature, func() { s.dev.MixExperts(device.MixExperts{DownBias: s.alloc(4)}) })
}

func refusesMXFP4(s *suite) {
	_, err := s.dev.NewStack(device.StackShape{MatrixShape: mxfp4(32, 32).MatrixShape, Count: 2})
	s.wantNamed("NewStack", device.MXFP4, err)
}

// wantRefusal gives the call a device of its own, because a failure is kept.
func (s *suite) wantRefusal(name string, feature device.Features, enqueue func()) {
	s.reopen()
	enqueue()
	err := s.dev.Sync()
	s.abandon()
	s.wantNamed(name, feature, err)
}

func (s *suite) wantNamed(name string, feature device.Features, err error) {
	if err == nil || !strings.Contains(err.Error(), feature.String()) {
		s.fail(name, fmt.Sprintf("the error is %v, want a refusal of %v", err, feature))
	}
}

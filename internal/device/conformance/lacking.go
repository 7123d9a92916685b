package conformance

import (
	"fmt"
	"strings"

	"hunch/internal/device"
)

// optional runs the cases on a back end that has the feature. Any other must refuse it by name, and never ignore it.
func optional(feature device.Features, cases, refusals func(*suite)) func(*suite) {
	return func(s *suite) {
		if s.dev.Info().Check(feature) == nil {
			cases(s)
		} else {
			refusals(s)
		}
	}
}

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

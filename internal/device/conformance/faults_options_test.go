package conformance

import (
	"slices"

	"hunch/internal/device"
)

// faultsOfOptions are in the features that Gemma and gpt-oss need.
var faultsOfOptions = []fault{
	{"a sliding window is one too short", "MixedLayers", "window 37", faulty{attend: func(f *faulty, op device.Attend) {
		b := f.batch
		b.Cache.Sliding.Window--
		op.Cache = b.Cache
		f.Device.SetBatch(b)
		f.Device.Attend(op)
		f.Device.SetBatch(f.batch)
	}}},
	{"a block is dropped too soon", "MixedLayers", "window 37", faulty{setBatch: func(f *faulty, b device.Batch) {
		if s := &b.Sequences[0]; s.Start > 256 {
			s.Sliding = b.Cache.Seen(*s)
			s.Sliding.Blocks = slices.Concat(s.Sliding.Blocks[1:2], s.Sliding.Blocks[1:])
		}
		f.Device.SetBatch(b)
	}}},
	{"the last of 512 columns is lost", "WideHeads", "columns 511", faulty{attend: func(f *faulty, op device.Attend) {
		if f.Device.Attend(op); op.Cache.HeadSize == 512 {
			f.change(op.Out, 511, func(float32) float32 { return 0 })
		}
	}}},
	{"a sink counts twice in a long context", "Sinks", "[530+2]", faulty{attend: func(f *faulty, op device.Attend) {
		if f.batch.Sequences[0].Start > 256 {
			f.change(op.Sinks, 1, func(sink float32) float32 { return sink + 0.69 })
		}
		f.Device.Attend(op)
	}}},
	{"values lack their epsilon", "ValueNorms", "normed values", faulty{qkv: func(f *faulty, op device.ProjectQKV) {
		op.ValueNorm.Epsilon = 0
		f.Device.ProjectQKV(op)
	}}},
	{"GELU is SiLU", "Gates", "Curve:1", faulty{gated: func(f *faulty, op device.ProjectGated) {
		if op.Gate.Curve == device.GELU {
			op.Gate.Curve = device.SiLU
		}
		f.Device.ProjectGated(op)
	}}},
	{"an expert's limit is 1% off", "Gates", "MixExperts", faulty{mix: func(f *faulty, op device.MixExperts) {
		op.Gate.Limit *= 1.01
		f.Device.MixExperts(op)
	}}},
	{"the stream is not scaled", "Sandwiches", "scaling the stream", faulty{
		residual: func(f *faulty, op device.ProjectResidual) {
			op.Sandwich.Stream = 0
			f.Device.ProjectResidual(op)
		},
	}},
	{"the joint norm has the other's epsilon", "Sandwiches", "beside another", faulty{
		mix: func(f *faulty, op device.MixExperts) {
			op.Sandwich.Joint.Epsilon = op.Sandwich.Norm.Epsilon
			f.Device.MixExperts(op)
		},
	}},
	{"a product's norm lacks its epsilon", "Sandwiches", "Project f16", faulty{
		project: func(f *faulty, op device.Project) {
			op.Norm.Epsilon = 0
			f.Device.Project(op)
		},
	}},
	{"a cap is 0.1% off", "CappedLogits", "Cap:30", faulty{temper: func(f *faulty, op device.Temper) {
		op.Cap *= 1.001
		f.Device.Temper(op)
	}}},
	{"a cap hides an infinity", "CappedLogits", "not finite", faulty{temper: func(f *faulty, op device.Temper) {
		f.Device.Temper(op)
		f.change(op.Logits, 0, func(x float32) float32 { return min(x, 1e3) })
	}}},
	{"gains are ignored", "ExpertBiases", "64→128", faulty{route: func(f *faulty, op device.Route) {
		op.Gains = nil
		f.Device.Route(op)
	}}},
	{"an expert has no second bias", "ExpertBiases", "+bias", faulty{mix: func(f *faulty, op device.MixExperts) {
		op.DownBias = nil
		f.Device.MixExperts(op)
	}}},
	{"the last group has the first's exponent", "MXFP4", "352→192", faulty{expert: func(m *device.HostMatrix) {
		m.Scales[m.In/m.Group-1] = m.Scales[0]
	}}},
}

package conformance

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"

	"hunch/internal/device"
)

// faulty passes each operation to its hook, if that has been set, in place of the device.
type faulty struct {
	*direct
	batch     device.Batch
	setBatch  func(*faulty, device.Batch)
	matrix    func(*device.HostMatrix)
	qkv       func(*faulty, device.ProjectQKV)
	attend    func(*faulty, device.Attend)
	gated     func(*faulty, device.ProjectGated)
	residual  func(*faulty, device.ProjectResidual)
	embed     func(*faulty, device.Embed)
	rectified func(*faulty, device.ProjectRectified)
	route     func(*faulty, device.Route)
	mix       func(*faulty, device.MixExperts)
	extend    func(*faulty, device.Extend)
	place     func(*faulty, device.Place)
	head      func(*faulty, device.Head)
	adjust    func(*faulty, device.Adjust)
	mask      func(*faulty, device.Mask)
	rank      func(*faulty, device.Rank)
	sample    func(*faulty, device.Sample)
	temper    func(*faulty, device.Temper)
	project   func(*faulty, device.Project)
	recur     func(*faulty, device.Recur)
	attenuate func(*faulty, device.Attenuate)
	expert    func(*device.HostMatrix)
}

func hooked[Op any](f *faulty, hook func(*faulty, Op), right func(Op), op Op) {
	if hook == nil {
		right(op)
	} else {
		hook(f, op)
	}
}

func (f *faulty) SetBatch(b device.Batch) {
	b.Sequences = slices.Clone(b.Sequences)
	hooked(f, f.setBatch, f.Device.SetBatch, b)
	f.batch = b
}

func (f *faulty) NewMatrix(parts ...device.HostMatrix) (device.Matrix, error) {
	for i := 0; f.matrix != nil && i < len(parts); i++ {
		f.matrix(&parts[i])
	}
	return f.Device.NewMatrix(parts...)
}

func (f *faulty) SetExpert(s device.Stack, expert int, parts ...device.HostMatrix) error {
	if f.expert != nil {
		f.expert(&parts[0])
	}
	return f.Device.SetExpert(s, expert, parts...)
}

func (f *faulty) Embed(op device.Embed) {
	f.later(op.Rows, func() { hooked(f, f.embed, f.Device.Embed, op) })
}

func (f *faulty) ProjectQKV(op device.ProjectQKV) {
	f.later(op.Rows, func() { hooked(f, f.qkv, f.Device.ProjectQKV, op) })
}

func (f *faulty) Attend(op device.Attend) {
	f.later(op.Rows, func() { hooked(f, f.attend, f.Device.Attend, op) })
}

func (f *faulty) ProjectGated(op device.ProjectGated) {
	f.later(op.Rows, func() { hooked(f, f.gated, f.Device.ProjectGated, op) })
}

func (f *faulty) ProjectResidual(op device.ProjectResidual) {
	f.later(op.Rows, func() { hooked(f, f.residual, f.Device.ProjectResidual, op) })
}

func (f *faulty) ProjectRectified(op device.ProjectRectified) {
	f.later(op.Rows, func() { hooked(f, f.rectified, f.Device.ProjectRectified, op) })
}

func (f *faulty) Route(op device.Route) {
	f.later(op.Rows, func() { hooked(f, f.route, f.Device.Route, op) })
}

func (f *faulty) MixExperts(op device.MixExperts) {
	f.later(op.Rows, func() { hooked(f, f.mix, f.Device.MixExperts, op) })
}

func (f *faulty) Project(op device.Project) {
	f.later(op.Rows, func() { hooked(f, f.project, f.Device.Project, op) })
}

func (f *faulty) Place(op device.Place) {
	f.later(op.Rows, func() { hooked(f, f.place, f.Device.Place, op) })
}

func (f *faulty) Recur(op device.Recur) {
	f.later(op.Rows, func() { hooked(f, f.recur, f.Device.Recur, op) })
}

func (f *faulty) Attenuate(op device.Attenuate) {
	f.later(op.Rows, func() { hooked(f, f.attenuate, f.Device.Attenuate, op) })
}

func (f *faulty) Extend(op device.Extend) { hooked(f, f.extend, f.Device.Extend, op) }
func (f *faulty) Head(op device.Head)     { hooked(f, f.head, f.Device.Head, op) }
func (f *faulty) Adjust(op device.Adjust) { hooked(f, f.adjust, f.Device.Adjust, op) }
func (f *faulty) Mask(op device.Mask)     { hooked(f, f.mask, f.Device.Mask, op) }
func (f *faulty) Rank(op device.Rank)     { hooked(f, f.rank, f.Device.Rank, op) }
func (f *faulty) Temper(op device.Temper) { hooked(f, f.temper, f.Device.Temper, op) }
func (f *faulty) Sample(op device.Sample) { hooked(f, f.sample, f.Device.Sample, op) }

// change replaces element i of an F32 buffer.
func (f *faulty) change(b device.Buffer, i int, to func(float32) float32) {
	old := math.Float32frombits(binary.LittleEndian.Uint32(f.read(b, 4*i+4)[4*i:]))
	f.Write(b, int64(4*i), device.Bytes([]float32{to(old)}))
}

// attendShifted lets each row see more keys than it should, or fewer, where the sequence is that long.
func attendShifted(shift, from int) func(*faulty, device.Attend) {
	return func(f *faulty, op device.Attend) {
		b := f.batch
		b.Sequences = slices.Clone(b.Sequences)
		for i, s := range b.Sequences {
			if s.Start >= from && (s.Start+s.Count)%device.TileTokens != 0 {
				b.Sequences[i].Start += shift
			}
		}
		f.Device.SetBatch(b)
		f.Device.Attend(op)
		f.Device.SetBatch(f.batch)
	}
}

// attendWithin changes the window of the sequences that are long enough.
func attendWithin(change, from int) func(*faulty, device.Attend) {
	return func(f *faulty, op device.Attend) {
		b := f.batch
		if b.Sequences[0].Start >= from && b.Cache.Window > 1 {
			b.Cache.Window += change
		}
		op.Cache = b.Cache
		f.Device.SetBatch(b)
		f.Device.Attend(op)
		f.Device.SetBatch(f.batch)
	}
}

func sampleWith(change func(*device.Draw)) func(*faulty, device.Sample) {
	return func(f *faulty, op device.Sample) {
		for i := range op.Draws {
			change(&op.Draws[i])
		}
		f.Device.Sample(op)
	}
}

type fault struct {
	name, family, message string
	device                faulty
}

// Each fault is of a kind that kernels have, and as slight as that kind comes.
var faults = []fault{
	{"slots are ignored", "Embed", "Residual", faulty{setBatch: func(f *faulty, b device.Batch) {
		b.Sequences[len(b.Sequences)-1].Slot = 0
		f.Device.SetBatch(b)
	}}},
	{"one nibble of a long sum is wrong", "Int4", "columns 0\n", faulty{matrix: func(m *device.HostMatrix) {
		if m.In >= 4096 {
			m.Weights[(m.In-1)*m.Out/2] ^= 1
		}
	}}},
	{"one element is NaN at one row count", "Int4", "1 wrong (1 NaN) of 72×160, rows 71, columns 5", faulty{
		gated: func(f *faulty, op device.ProjectGated) {
			if f.Device.ProjectGated(op); op.Rows == 72 {
				f.change(op.Out, 71*op.Weight.Shape().Out/2+5, func(float32) float32 { return float32(math.NaN()) })
			}
		},
	}},
	{"a row too many is written", "Dense", "the row after the last", faulty{
		gated: func(f *faulty, op device.ProjectGated) {
			f.Device.ProjectGated(op)
			f.change(op.Out, op.Rows*op.Weight.Shape().Out/2, func(float32) float32 { return 0 })
		},
	}},
	{"epsilon is ignored", "Dense", "Out", faulty{residual: func(f *faulty, op device.ProjectResidual) {
		op.Norm.Epsilon = 0
		f.Device.ProjectResidual(op)
	}}},
	{"logits start at row 0", "Head", "rows from 1", faulty{head: func(f *faulty, op device.Head) {
		op.First = 0
		f.Device.Head(op)
	}}},
	{"keys take the queries' norm", "QKV", "with norms", faulty{qkv: func(f *faulty, op device.ProjectQKV) {
		op.KeyNorm.Epsilon = op.QueryNorm.Epsilon
		f.Device.ProjectQKV(op)
	}}},
	{"a row sees the next key", "Attend", "Attend", faulty{attend: attendShifted(1, 0)}},
	{"the last of 2,000 keys is lost", "Attend", "[2051+", faulty{attend: attendShifted(-1, 2000)}},
	{"a window is one too short", "Window", "window 16", faulty{attend: attendWithin(-1, 0)}},
	{"a window of 1,024 is one too long", "Window", "window 1024", faulty{attend: attendWithin(1, 2000)}},
	{"values take the keys' scale", "QKV", "with scales", faulty{qkv: func(f *faulty, op device.ProjectQKV) {
		op.ValueScale = op.KeyScale
		f.Device.ProjectQKV(op)
	}}},
	{"the last of 80 columns is lost", "HeadSizes", "columns 79", faulty{attend: func(f *faulty, op device.Attend) {
		f.Device.Attend(op)
		f.change(op.Out, 79, func(float32) float32 { return 0 })
	}}},
	{"positions are ignored", "Biased", "+bias", faulty{embed: func(f *faulty, op device.Embed) {
		op.Positions = nil
		f.Device.Embed(op)
	}}},
	{"the mean stays in", "Biased", "centred", faulty{residual: func(f *faulty, op device.ProjectResidual) {
		op.Norm.Centred = false
		f.Device.ProjectResidual(op)
	}}},
	{"the residual is not normed", "Biased", "norming", faulty{residual: func(f *faulty, op device.ProjectResidual) {
		op.NormsResidual = false
		f.Device.ProjectResidual(op)
	}}},
	{"rectifying hides a NaN", "Biased", "want NaN", faulty{rectified: func(f *faulty, op device.ProjectRectified) {
		f.Device.ProjectRectified(op)
		for row := range op.Rows {
			f.change(op.Out, row*op.Weight.Shape().Out, func(x float32) float32 {
				if x > 0 {
					return x
				}
				return 0
			})
		}
	}}},
	{"two inputs change places", "Reordered", "reordered", faulty{matrix: func(m *device.HostMatrix) {
		if m.In == 640 {
			m.Order[0], m.Order[1] = m.Order[1], m.Order[0]
		}
	}}},
	{"a state's scale is 1% off", "States", "Extend", faulty{extend: func(f *faulty, op device.Extend) {
		op.InScale *= 1.01
		f.Device.Extend(op)
	}}},
	{"a placed norm stays out of the residual", "Streams", "Residual", faulty{place: func(f *faulty, op device.Place) {
		op.NormsResidual = false
		f.Device.Place(op)
	}}},
	{"every layer reads the first", "Cache", "layer 1", faulty{attend: func(f *faulty, op device.Attend) {
		op.Layer = 0
		f.Device.Attend(op)
	}}},
	{"offsets wrap at 4 GiB", "Cache", "0 bytes changed", faulty{setBatch: func(f *faulty, b device.Batch) {
		for i, s := range b.Sequences {
			b.Sequences[i].Blocks = nil
			for _, block := range s.Blocks {
				wrapped := int64(uint32(int64(block)*b.Cache.BlockBytes)) / b.Cache.BlockBytes
				b.Sequences[i].Blocks = append(b.Sequences[i].Blocks, int32(wrapped))
			}
		}
		f.Device.SetBatch(b)
	}}},
	{"a graph runs one sequence", "Graph", "replayed on", faulty{setBatch: func(f *faulty, b device.Batch) {
		if b.Rows == 8 {
			b.Sequences = b.Sequences[:1]
		}
		f.Device.SetBatch(b)
	}}},
	{"routes are always normalised", "Route", "64→60", faulty{route: func(f *faulty, op device.Route) {
		op.Normalised = true
		f.Device.Route(op)
	}}},
	{"a row's last expert counts 1% less", "Experts", "rows 7,", faulty{mix: func(f *faulty, op device.MixExperts) {
		if op.Rows == 8 {
			f.change(op.Routes, 2*op.Rows*op.Active-1, func(weight float32) float32 { return 0.99 * weight })
		}
		f.Device.MixExperts(op)
	}}},
	{"an embedding is not scaled", "Multipliers", "scaled", faulty{embed: func(f *faulty, op device.Embed) {
		op.Scale = 0
		f.Device.Embed(op)
	}}},
	{"earlier drafts are not counted", "Adjust", "wrong", faulty{adjust: func(f *faulty, op device.Adjust) {
		for i, run := range op.Runs {
			op.Runs[i].DraftSlot, op.Runs[i].Drafts = run.DraftSlot+run.Drafts, 0
		}
		f.Device.Adjust(op)
	}}},
	{"a ban lasts a row too long", "Adjust", "got -1e+30", faulty{adjust: func(f *faulty, op device.Adjust) {
		for _, run := range op.Runs {
			for i, e := range run.Edits {
				run.Edits[i].BannedRows += min(e.BannedRows, 1)
			}
		}
		f.Device.Adjust(op)
	}}},
	{"the last word of a mask is ignored", "Mask", "want -1", faulty{mask: func(f *faulty, op device.Mask) {
		for _, row := range op.Rows {
			row.Allowed[len(row.Allowed)-1] = math.MaxUint32
		}
		f.Device.Mask(op)
	}}},
	{"the last id is not ranked", "Rank", "301 drawable", faulty{rank: func(f *faulty, op device.Rank) {
		if op.Logits.Drawable > 100 {
			op.Logits.Drawable--
		}
		f.Device.Rank(op)
	}}},
	{"top-k keeps one more", "Sample", "TopK:", faulty{sample: sampleWith(func(d *device.Draw) {
		if d.Filter.TopK > 0 {
			d.Filter.TopK++
		}
	})}},
	{"min-p is ignored", "Sample", "MinP:", faulty{sample: sampleWith(func(d *device.Draw) { d.Filter.MinP = 0 })}},
	{"padding ids are read", "Sample", "drawable", faulty{sample: func(f *faulty, op device.Sample) {
		op.Logits.Drawable = op.Logits.Width
		f.Device.Sample(op)
	}}},
	{"drafts are checked against themselves", "Distribution", "Check", faulty{
		sample: func(f *faulty, op device.Sample) {
			if len(op.Checks) > 0 {
				op.DraftLogits = op.Logits
			}
			f.Device.Sample(op)
		},
	}},
	{"drafts are judged one at a time", "Blocks", "accepted drafts", faulty{sample: func(f *faulty, op device.Sample) {
		for i := range op.Checks {
			op.Checks[i].Follows = false
		}
		f.Device.Sample(op)
	}}},
	{"ratings are left out", "Sample", "rating", faulty{sample: sampleWith(func(d *device.Draw) { d.RatingSlot = 0 })}},
}

func TestSuiteFindsFaultsAndSaysWhere(t *testing.T) {
	for _, fault := range slices.Concat(faults, faultsOfOptions, faultsOfRecurrence) {
		t.Run(fault.name, func(t *testing.T) {
			wantFailure(t, fault.family, fault.message, func(d *direct) device.Device {
				f := fault.device
				f.direct = d
				return &f
			})
		})
	}
}

func familyNamed(name string) family {
	return families[slices.IndexFunc(families, func(f family) bool { return f.name == name })]
}

func wantFailure(t *testing.T, name, message string, wrap func(*direct) device.Device) {
	t.Helper()
	said := familyNamed(name).firstFailure(wrapped(wrap), true)
	if !strings.Contains(said, message) || strings.HasPrefix(said, "the device failed") {
		t.Errorf("the suite said %q, want a failure with %q", said, message)
	}
}

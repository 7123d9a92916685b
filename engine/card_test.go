package engine

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
	"hunch/kernels/cuda"
)

// point is the milliseconds of a pass over some rows.
type point struct{ rows, ms float64 }

// speed is what a model costs on a simulated card.
type speed struct {
	pass []point // joined by straight lines
	// head is the milliseconds of up to 64 rows of logits.
	head float64
	// key and pair are attention's nanoseconds for each cached token, and for each with each new one.
	key, pair float64
}

func (s speed) at(rows float64) float64 {
	i := 1
	for i < len(s.pass)-1 && s.pass[i].rows < rows {
		i++
	}
	a, b := s.pass[i-1], s.pass[i]
	return a.ms + (b.ms-a.ms)*(rows-a.rows)/(b.rows-a.rows)
}

type speeds struct {
	target, draft speed
	// jitter is the standard deviation of a duration's logarithm. It falls off for those over 20 ms.
	jitter float64
	// throttle is the share by which everything slows down, at the card's power limit, while the target runs some live
	// rows. It comes and goes over a fifth of a second, and only once the card is warm.
	throttle []point
}

// Round figures for three kinds of card. Only their shapes matter: where the knee is, and how dear the draft.
var (
	h100 = speeds{
		target: speed{[]point{
			{1, 12.5}, {8, 12.8}, {16, 13.3}, {24, 13.6}, {32, 14}, {40, 15.3}, {48, 15.6}, {56, 17.3}, {64, 17.6},
			{96, 22.5}, {128, 29.2}, {256, 51}, {2048, 410},
		}, 0.75, 64, 7},
		draft:  speed{[]point{{1, 1}, {10, 1.15}, {32, 1.5}, {64, 1.8}, {256, 3.4}, {2048, 20}}, 0.3, 26, 1.2},
		jitter: 0.01,
		throttle: []point{
			{1, 0}, {10, 0.03}, {20, 0.1}, {40, 0.14}, {48, 0.2}, {64, 0.21}, {128, 0.08}, {256, 0.14}, {2048, 0},
		},
	}
	a100 = speeds{
		target: speed{[]point{{1, 24}, {16, 25}, {32, 30}, {64, 46}, {256, 165}, {2048, 1150}}, 1.3, 130, 16},
		draft:  speed{[]point{{1, 1.9}, {16, 2}, {64, 3.2}, {256, 8}, {2048, 52}}, 0.5, 46, 2.5},
		jitter: 0.01,
	}
	// An 8B model with a 1B draft on a desktop's card, which also draws the screen.
	desktop = speeds{
		target: speed{[]point{{1, 13}, {8, 13.5}, {16, 16}, {64, 44}, {2048, 1250}}, 3, 200, 20},
		draft:  speed{[]point{{1, 2.6}, {8, 2.7}, {16, 3}, {64, 7}, {2048, 180}}, 1.5, 50, 5},
		jitter: 0.08,
	}
)

// The layers of the two simulated models. Their caches are in the proportion of the 70B's and the 3B's.
const targetLayers, draftLayers = 80, 28

// shapes describes two models that are deep and narrow, for a card.
func shapes(t testing.TB) Options {
	write := func(layers int) string {
		dir := t.TempDir()
		modeltest.WriteJSON(t, dir, "config.json", map[string]any{
			"model_type": "llama", "architectures": []string{"LlamaForCausalLM"}, "num_hidden_layers": layers,
			"hidden_size": 64, "intermediate_size": 32, "num_attention_heads": 1, "vocab_size": 1024,
			"max_position_embeddings": 32768, "rms_norm_eps": 1e-5, "torch_dtype": "float16",
		})
		return dir
	}
	return Options{
		Model: write(targetLayers), LoadFormat: "dummy", SkipTokenizerInit: true, KVCacheDType: "fp8",
		Seed: new(int64(1)), Speculation: Speculation{Model: write(draftLayers)},
	}
}

// neverDrawn is a token of those models that a card does not give.
const neverDrawn = 1000

// card is a simulated GPU. It computes nothing: passes advance its clock, and every token is random.
type card struct {
	speeds
	random           *rand.Rand
	total, allocated int64
	now              time.Duration
	marks            []time.Duration
	warm             bool
	slowdown         float64
	running          *speed
	// targetLayers tells the target's passes from the draft's.
	targetLayers int
}

func newCard(s speeds, bytes int64) *card {
	return &card{speeds: s, total: bytes, targetLayers: targetLayers, random: rand.New(rand.NewPCG(1, 2))}
}

// itself finds the card inside a device that embeds it.
func (c *card) itself() *card { return c }

func (c *card) spend(ms float64) {
	jitter := c.jitter * min(1, 20/ms)
	c.now += time.Duration(ms * (1 + c.slowdown) * math.Exp(jitter*c.random.NormFloat64()) * float64(time.Millisecond))
}

func (c *card) SetBatch(b device.Batch) {
	if c.running = &c.target; b.Cache.Layers != c.targetLayers {
		c.running = &c.draft
	}
	attention := 0.0
	for _, s := range b.Sequences {
		attention += float64(s.Start+s.Count/2) * (c.running.key + c.running.pair*float64(s.Count))
	}
	ms := c.running.at(float64(b.Rows)) + attention/1e6
	if c.warm && c.throttle != nil && c.running == &c.target {
		c.slowdown += (speed{pass: c.throttle}.at(float64(b.LiveRows())) - c.slowdown) * min(ms/200, 1)
	}
	c.spend(ms)
}

func (c *card) Head(op device.Head) { c.spend(c.running.head * max(1, float64(len(op.Rows))/256+0.75)) }

func (c *card) Read(dst []byte, _ device.Buffer, _ int64) error {
	clear(dst)
	for i := 0; i < len(dst); i += 4 {
		dst[i] = byte(c.random.Uint32())
	}
	return nil
}

func (c *card) Mark() { c.marks = append(c.marks, c.now) }

func (c *card) Laps(laps []time.Duration) error {
	for i := range laps {
		laps[i] = c.marks[i+1] - c.marks[i]
	}
	c.marks = c.marks[:0]
	return nil
}

type (
	nominalBuffer int64
	nominalMatrix device.MatrixShape
	nominalGraph  struct{}
)

func (b nominalBuffer) Bytes() int64              { return int64(b) }
func (m nominalMatrix) Shape() device.MatrixShape { return device.MatrixShape(m) }
func (nominalGraph) Rows() int                    { return 0 }

func (c *card) Alloc(bytes int64) (device.Buffer, error) {
	c.allocated += bytes
	return nominalBuffer(bytes), nil
}

func (c *card) MatrixBytes(s device.MatrixShape) int64 {
	if s.Int4() {
		return int64(s.In*s.Out)/2 + int64(s.In/s.Group*s.Out)*5/2
	}
	return 2 * int64(s.In*s.Out)
}

func (c *card) NewMatrix(parts ...device.HostMatrix) (device.Matrix, error) {
	shape, err := device.JoinedShape(parts...)
	c.allocated += c.MatrixBytes(shape)
	return nominalMatrix(shape), err
}

func (c *card) NewGatedMatrix(gate, up device.HostMatrix) (device.Matrix, error) {
	return c.NewMatrix(gate, up)
}

func (c *card) Info() device.Info {
	info := cuda.Absent(0, false).Info()
	info.Name = "a simulated card"
	return info
}

func (c *card) Capacity() (free, total int64, err error) { return c.total - c.allocated, c.total, nil }
func (*card) Record(func()) (device.Graph, error)        { return nominalGraph{}, nil }
func (*card) ScratchBytes(device.Limits) int64           { return 0 }
func (*card) Reserve(device.Limits) error                { return nil }
func (*card) Sync() error                                { return nil }
func (*card) Close() error                               { return nil }
func (*card) Write(device.Buffer, int64, []byte)         {}
func (*card) Replay(device.Graph)                        {}
func (*card) Sample(device.Sample)                       {}
func (*card) Embed(device.Embed)                         {}
func (*card) ProjectQKV(device.ProjectQKV)               {}
func (*card) Attend(device.Attend)                       {}
func (*card) Recur(device.Recur)                         {}
func (*card) Attenuate(device.Attenuate)                 {}
func (*card) ProjectGated(device.ProjectGated)           {}
func (*card) ProjectResidual(device.ProjectResidual)     {}

func (*card) Broadcast(device.Buffer, int64) {}
func (*card) Abort(error)                    {}
func (*card) Adjust(device.Adjust)           {}
func (*card) Mask(device.Mask)               {}
func (*card) Peek(device.Buffer, int)        {}
func (*card) Peeked([]byte) error            { return nil }
func (*card) Rank(device.Rank)               {}

func (*card) ProjectRectified(device.ProjectRectified) {}
func (*card) Extend(device.Extend)                     {}
func (*card) Project(device.Project)                   {}
func (*card) Place(device.Place)                       {}
func (*card) Select(device.Select)                     {}
func (*card) Rescore(device.Rescore)                   {}
func (*card) Route(device.Route)                       {}
func (*card) MixExperts(device.MixExperts)             {}
func (*card) Temper(device.Temper)                     {}

func (*card) StackBytes(device.StackShape) int64                      { return 0 }
func (*card) NewStack(device.StackShape) (device.Stack, error)        { return nil, errors.ErrUnsupported }
func (*card) SetExpert(device.Stack, int, ...device.HostMatrix) error { return errors.ErrUnsupported }

package engine

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
	"hunch/internal/ranks"
)

// makers is what scripts/drafter_reference.py computed.
type makers struct {
	Allowed []int32
	Texts   []struct {
		Prompt, Output []int32
		// Drafts[drafter][n][i] is the logits of the allowed ids for draft i, after n + 1 tokens of the output.
		Drafts map[string][][][]float64
	}
}

const makersDrafts = 3

// bothWays are the drafters whose rows see later masks too, so that a shorter draft has other logits.
var bothWays = map[string]bool{"dflash": true, "dspark": true, "dspark-speculators": true}

func readJSON[T any](t testing.TB, path string) (value T) {
	t.Helper()
	if err := json.Unmarshal(must(os.ReadFile(path))(t), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// requests asks for the texts in turn. A request's seed is its place, by which an eavesdropper knows its draws.
func (m makers) requests(count int) []Request {
	return each(count, func(i int) Request {
		text := m.Texts[i%len(m.Texts)]
		r := greedy(text.Prompt, len(text.Output))
		r.AllowedTokens, r.Seed = m.Allowed, new(int64(i))
		return r
	})
}

// eavesdropper keeps the logits that drafts are drawn from.
type eavesdropper struct {
	device.Device
	allowed []int32
	// places has the request and the position that each noise stands for.
	places map[device.Noise][2]int
	// open is the current step's, by request.
	open   map[int]*overheard
	drafts []*overheard
}

// overheard is a draft that followed the first tokens of a request's text.
type overheard struct {
	request, length int
	logits          [][]float64
}

func (m makers) eavesdrop(requests int) *eavesdropper {
	e := &eavesdropper{allowed: m.Allowed, places: map[device.Noise][2]int{}, open: map[int]*overheard{}}
	for i, r := range m.requests(requests) {
		for position := range len(r.Prompt) + r.MaxTokens {
			e.places[device.Noise(i).With(0).With(uint64(position)).With(0)] = [2]int{i, position}
		}
	}
	return e
}

func (e *eavesdropper) wrap(dev device.Device) device.Device { e.Device = dev; return e }

func (e *eavesdropper) Sample(op device.Sample) {
	defer e.Device.Sample(op)
	if verifies := op.DraftLogits.Buffer != nil; verifies {
		clear(e.open)
		return
	}
	row := make([]float32, op.Logits.Width)
	for _, draw := range op.Draws {
		place, known := e.places[draw.Noise]
		if !known || e.Read(device.Bytes(row), op.Logits.Buffer, device.LogitBytes(len(row), int(draw.Row))) != nil {
			continue
		}
		if e.open[place[0]] == nil {
			e.open[place[0]] = &overheard{request: place[0], length: place[1]}
			e.drafts = append(e.drafts, e.open[place[0]])
		}
		var logits []float64
		for _, id := range e.allowed {
			logits = append(logits, float64(row[id]))
		}
		e.open[place[0]].logits = append(e.open[place[0]].logits, logits)
	}
}

// compare holds every draft that was overheard to the makers'. Where sums are not exact, a near-tie can send a text or
// a draft another way, and what follows it is left out.
func (m makers) compare(t *testing.T, drafter string, e *eavesdropper, outputs []Delta) {
	t.Helper()
	bounds := readJSON[map[string]map[string]map[string]struct{ Largest, Mean float64 }](t, "../testdata/bounds.json")
	bound := bounds["tiny"][e.Info().Activation.String()]["f16"]
	var largest, sum float64
	var logits, parted int
	argmax := func(row []float64) int { return slices.Index(row, slices.Max(row)) }
	for _, draft := range e.drafts {
		text := m.Texts[draft.request%len(m.Texts)]
		produced := draft.length - len(text.Prompt)
		if !slices.Equal(outputs[draft.request].Tokens[:produced], text.Output[:produced]) {
			parted++
			continue
		}
		if bothWays[drafter] && len(draft.logits) < makersDrafts {
			continue
		}
		for i, got := range draft.logits {
			want := text.Drafts[drafter][produced-1][i]
			for j := range want {
				if got[j] != float64(float32(device.Banned)) || want[j] != device.Banned {
					miss := math.Abs(got[j] - want[j])
					largest, sum, logits = max(largest, miss), sum+miss, logits+1
				}
			}
			if argmax(got) != argmax(want) {
				break
			}
		}
	}
	line := fmt.Sprintf("%d logits of %d drafts: largest %.4f of %g, mean %.5f of %g; %d after a parting",
		logits, len(e.drafts), largest, bound.Largest, sum/float64(logits), bound.Mean, parted)
	if t.Log(line); !(largest <= bound.Largest && sum/float64(logits) <= bound.Mean) || exact && parted > 0 {
		t.Error("the drafts are not the makers'")
	}
	if used := total(outputs); used.AcceptedTokens == 0 || used.AcceptedTokens == used.DraftTokens {
		t.Errorf("want drafts that are accepted, and some that are not: %+v", used)
	}
}

// circumstance is a way to bring a drafter to the same texts.
type circumstance struct {
	name string
	set  func(o *Options)
	// send may be nil for all at once.
	send sender
	// happened says whether the run was what its name says.
	happened func(Stats) bool
}

func oneByOne(t testing.TB, e *Engine, requests ...Request) (outputs []Delta) {
	for _, r := range requests {
		outputs = append(outputs, generate(t, e, r)...)
	}
	return outputs
}

var circumstances = []circumstance{
	{"together", func(o *Options) { o.NoPrefixCaching = true }, generate, nil},
	{"in chunks", func(o *Options) { o.MaxNumBatchedTokens, o.MaxNumSeqs = 11, 2 }, generate, nil},
	{"after prefix hits", func(*Options) {}, oneByOne, func(s Stats) bool { return s.PrefixHits >= 4*32 }},
	{"after preemption", func(o *Options) { o.NumBlocks, o.NoPrefixCaching = 14, true }, overcommit,
		func(s Stats) bool { return s.Preemptions > 0 }},
}

// Only a drafter's logits show a fault in its states or its cache, because verification repairs the text.
func TestDraftsEqualTheirMakers(t *testing.T) {
	m := readJSON[makers](t, "../testdata/drafters.json")
	target := Options{Model: modeltest.Write(t, "llama", modeltest.Options{Layers: modeltest.TappedLayers})}
	target.BlockSize, target.NumBlocks = 16, 64
	drafters := map[string]string{
		"pard": modeltest.WriteDraft(t, "llama", parallel(modeltest.Options{Layers: modeltest.TappedLayers})),
	}
	for _, name := range []string{
		"original", "original-narrow", "speculators", "speculators-normed",
		"dflash", "dflash-speculators", "dspark", "dspark-speculators",
	} {
		drafters[name] = modeltest.WriteHead(t, name, modeltest.Options{})
	}
	const requests = 6
	for name, dir := range drafters {
		o := target.drafting(dir, makersDrafts)
		// Where engines are slow to open or to run, one drafter of each kind stands for its other layouts.
		thorough := exact && !testing.Short() || name == "speculators" || name == "pard" || name == "dspark"
		for i, c := range circumstances {
			if i > 0 && !thorough {
				break
			}
			t.Run(name+" "+c.name, func(t *testing.T) {
				o, spy := o, m.eavesdrop(requests)
				c.set(&o)
				e := mustOpen(t, o, poison, spy.wrap)
				m.compare(t, name, spy, c.send(t, e, m.requests(requests)...))
				if c.happened != nil && !c.happened(e.Stats()) {
					t.Errorf("that did not happen: %+v", e.Stats())
				}
			})
		}
		if !thorough {
			continue
		}
		t.Run(name+" on two ranks", func(t *testing.T) {
			if name == "dflash" {
				t.Skip("it needs the target's whole head, and is refused")
			}
			spy := m.eavesdrop(requests)
			e := must(openDivided(t.Context(), t, o, 2, func(c *ranks.Config) {
				join := c.Join
				c.Join = func(seat ranks.Seat) (device.Device, error) {
					dev, err := join(seat)
					if err == nil && seat.Rank == 0 {
						dev = spy.wrap(dev)
					}
					return dev, err
				}
			}))(t)
			m.compare(t, name, spy, generate(t, e, m.requests(requests)...))
		})
		t.Run(name+" switched off and on", func(t *testing.T) {
			o, spy, steps := o, m.eavesdrop(requests), 0
			var e *Engine
			o.OnStep = func(StepReport) { steps++; _ = e.SetSpeculation(steps%9 > 4) }
			e = mustOpen(t, o, poison, spy.wrap)
			m.compare(t, name, spy, generate(t, e, m.requests(requests)...))
			if s := e.Stats().Speculation; s.Undrafted.Switch == 0 {
				t.Errorf("no step was switched off: %+v", s)
			}
		})
	}
}

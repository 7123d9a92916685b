package engine

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"hunch/internal/device"
	"hunch/proposer"
)

// prose is a card whose text is unlike the coin that the governor assumes.
//
// Every token is 0, and a wrong draft is 1. The engine verifies them as it would any.
type prose struct {
	*card
	proposer.Drafter
	style
	// guesses are by prompt and position.
	guesses map[[2]int32][]guess
	// slots are those of the step that are not 0.
	slots map[int]int32
}

type guess struct {
	right  bool
	rating float64
}

// style fills in the drafter's guesses at one request's text.
type style func(random *rand.Rand, guesses []guess)

// passages are easy, where nearly every draft is right, or hard; and some requests are mostly easy, and others mostly
// hard. The drafter cannot tell which.
func passages(meanEasy float64) style {
	return func(random *rand.Rand, guesses []guess) {
		const length = 24
		easy, rate := meanEasy+0.7*(random.Float64()-0.5), 0.0
		for i := range guesses {
			if i == 0 || random.IntN(length) == 0 {
				rate = map[bool]float64{true: 0.95, false: 0.2}[random.Float64() < easy]
			}
			guesses[i].right = random.Float64() < rate
		}
	}
}

// words differ from one to the next, as SmolLM2-135M finds the greedy text of the 360M: its ratings are 0.71 ± 0.28,
// and it is right with a chance of 0.17 + 0.87 × the rating. It may keep them to itself.
func words(rated bool) style {
	return func(random *rand.Rand, guesses []guess) {
		for i := range guesses {
			rating := 1 - math.Pow(random.Float64(), 2.4)
			if guesses[i].right = random.Float64() < 0.17+0.87*rating; rated {
				guesses[i].rating = rating
			}
		}
	}
}

func (p *prose) Propose(jobs []proposer.Job) {
	for _, job := range jobs {
		prompt := [2]int32(job.Text.Prompt)
		if p.guesses[prompt] == nil {
			p.guesses[prompt] = make([]guess, 4096)
			p.style(rand.New(rand.NewPCG(uint64(prompt[0]), uint64(prompt[1]))), p.guesses[prompt])
		}
		for i, g := range p.guesses[prompt][job.Text.Len():][:job.Drafts] {
			if !g.right {
				p.slots[job.Slot+job.Count+i] = 1
			}
			if job.RatingSlot != 0 {
				p.slots[job.RatingSlot+i] = int32(g.rating * device.Certain)
			}
		}
	}
	p.Drafter.Propose(jobs)
}

// Laps ends a step.
func (p *prose) Laps(laps []time.Duration) error {
	clear(p.slots)
	return p.card.Laps(laps)
}

func (p *prose) Read(dst []byte, _ device.Buffer, _ int64) error {
	clear(dst)
	for slot, value := range p.slots {
		binary.NativeEndian.PutUint32(dst[4*slot:], uint32(value))
	}
	// Before the target's pass, the card then waits for the host.
	if len(p.marks) == 1 {
		p.spend(0.3)
	}
	return nil
}

func simulateProse(t testing.TB, s speeds, text style) *rig {
	o := shapes(t)
	p := &prose{card: newCard(s, 1<<37), style: text, guesses: map[[2]int32][]guess{}, slots: map[int]int32{}}
	o.BlockSize, o.NumBlocks, o.Speculation.NoLookup = 32, 4200, true
	r := newRig(t, o, only(p))
	p.Drafter, r.loop.speculation.drafter = r.loop.speculation.drafter, p
	return r
}

// The load is sustained: each place serves 16 requests in turn.
func TestAdaptiveNeverLosesWhereAcceptanceComesInRuns(t *testing.T) {
	shares := []float64{0.35, 0.65, 0.8}
	if testing.Short() {
		shares = shares[1:2]
	}
	for _, easy := range shares {
		governed, other := simulateProse(t, h100, passages(easy)), simulateProse(t, h100, passages(easy))
		for _, atOnce := range []int{1, 10, 32} {
			l := load{in: 128, out: 512, atOnce: atOnce, requests: 16 * atOnce}
			got, plain := governed.run(t, l, adaptive), other.run(t, l, off)
			best := plain.speed
			for _, m := range l.fixedModes() {
				best = max(best, other.run(t, l, m).speed)
			}
			t.Logf("%.0f%% easy, %3d at once: %.3f× off, %.3f× the best fixed, length %.2f, acceptance %.2f", 100*easy,
				atOnce, got.speed/plain.speed, got.speed/best, got.length, got.stats.Speculation.AcceptanceRate())
			if got.speed < 0.98*plain.speed || got.speed < 0.95*best {
				t.Error("that is too slow")
			}
			requireNoStall(t, l, got, plain)
		}
	}
}

// A burst ends with its hardest request, which waits for the others' drafts and gains little from its own. So its wall
// time can grow, but its readers must not wait longer on average.
func TestABurstOfUnlikeRequestsIsNoSlowerToRead(t *testing.T) {
	for _, easy := range []float64{0.35, 0.65, 0.8} {
		governed, other := simulateProse(t, h100, passages(easy)), simulateProse(t, h100, passages(easy))
		for _, atOnce := range []int{10, 20, 32, 48} {
			l := load{in: 128, out: 512, atOnce: atOnce, requests: atOnce}
			got, plain := governed.run(t, l, adaptive), other.run(t, l, off)
			t.Logf("%.0f%% easy, %d at once: %.3f× off in wall time, %.3f× in TPOT",
				100*easy, atOnce, got.speed/plain.speed, plain.tpot.Seconds()/got.tpot.Seconds())
			requireNoStall(t, l, got, plain)
		}
	}
}

func TestRatingsGiveTheRowsToDraftsThatWillUseThem(t *testing.T) {
	// As an EAGLE-3 head in int4.
	head := h100
	head.draft = speed{[]point{{1, 0.13}, {32, 0.16}, {64, 0.2}, {256, 0.5}, {2048, 3}}, 0.05, 1, 0.1}
	cards, crowds := map[string]speeds{"head": head, "draft model": h100}, []int{4, 10, 20, 32, 48, 64}
	if testing.Short() {
		cards, crowds = map[string]speeds{"head": head}, []int{32}
	}
	for name, s := range cards {
		rated, unrated := simulateProse(t, s, words(true)), simulateProse(t, s, words(false))
		for _, atOnce := range crowds {
			l := load{in: 128, out: 512, atOnce: atOnce, requests: 6 * atOnce}
			gain, least := rated.run(t, l, adaptive).speed/unrated.run(t, l, adaptive).speed, 0.98
			if name == "head" && atOnce >= 32 {
				least = 1.03
			}
			if t.Logf("%s, %d at once: %.3f× as fast with ratings", name, atOnce, gain); gain < least {
				t.Error("that is too slow")
			}
		}
	}
}

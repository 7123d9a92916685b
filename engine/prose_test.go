package engine

import (
	"math/rand/v2"
	"testing"

	"hunch/internal/device"
	"hunch/proposer"
)

// prose is a card whose text is unlike the coin that the governor assumes. It has easy passages, where nearly every
// draft is right, and hard ones; and some requests are mostly easy, and others mostly hard.
//
// Every token is 0, and a wrong draft is 1. The engine verifies them as it would any.
type prose struct {
	*card
	proposer.Drafter
	// easy is the mean share of a text that is easy.
	easy float64
	// guessed lists, for each prompt and position, whether the drafter gets it right.
	guessed map[[2]int32][]bool
	// wrong are the slots of the step's wrong drafts.
	wrong []int
}

func (p *prose) write(prompt [2]int32) []bool {
	const length, passage = 4096, 24
	random := rand.New(rand.NewPCG(uint64(prompt[0]), uint64(prompt[1])))
	easy, rate := p.easy+0.7*(random.Float64()-0.5), 0.0
	guessed := make([]bool, length)
	for i := range guessed {
		if i == 0 || random.IntN(passage) == 0 {
			rate = map[bool]float64{true: 0.95, false: 0.2}[random.Float64() < easy]
		}
		guessed[i] = random.Float64() < rate
	}
	return guessed
}

func (p *prose) Propose(jobs []proposer.Job) {
	for _, job := range jobs {
		prompt := [2]int32(job.Text.Prompt)
		if p.guessed[prompt] == nil {
			p.guessed[prompt] = p.write(prompt)
		}
		for i, right := range p.guessed[prompt][job.Text.Len():][:job.Drafts] {
			if !right {
				p.wrong = append(p.wrong, job.Slot+job.Count+i)
			}
		}
	}
	p.Drafter.Propose(jobs)
}

func (p *prose) Read(dst []byte, _ device.Buffer, _ int64) error {
	clear(dst)
	for _, slot := range p.wrong {
		dst[4*slot] = 1
	}
	p.wrong = p.wrong[:0]
	return nil
}

func simulateProse(t testing.TB, easy float64) *rig {
	o, p := shapes(t), &prose{card: newCard(h100, 1<<37), easy: easy, guessed: map[[2]int32][]bool{}}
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
		governed, other := simulateProse(t, easy), simulateProse(t, easy)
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
		governed, other := simulateProse(t, easy), simulateProse(t, easy)
		for _, atOnce := range []int{10, 20, 32, 48} {
			l := load{in: 128, out: 512, atOnce: atOnce, requests: atOnce}
			got, plain := governed.run(t, l, adaptive), other.run(t, l, off)
			t.Logf("%.0f%% easy, %d at once: %.3f× off in wall time, %.3f× in TPOT",
				100*easy, atOnce, got.speed/plain.speed, plain.tpot.Seconds()/got.tpot.Seconds())
			requireNoStall(t, l, got, plain)
		}
	}
}

package engine

import (
	"context"
	"fmt"
	"testing"
	"time"

	"hunch/internal/device"
)

// idler measures the host's share of a step: how long a GPU would stand idle, from a step's result to the first pass
// of the next, and the whole time from result to result.
type idler struct {
	*card
	// skip steps pass before steps are measured.
	skip, steps int
	done        chan struct{}

	result      time.Time
	waiting     bool
	idle, whole time.Duration
}

func (d *idler) SetBatch(b device.Batch) {
	if d.waiting {
		d.idle, d.waiting = d.idle+time.Since(d.result), false
	}
	d.card.SetBatch(b)
}

func (d *idler) Read(dst []byte, src device.Buffer, offset int64) error {
	if d.skip--; d.skip < -1 && d.steps > 0 {
		d.whole += time.Since(d.result)
		if d.steps--; d.steps == 0 {
			close(d.done)
		}
	}
	// Readers take their tokens while a real card works.
	time.Sleep(200 * time.Microsecond)
	err := d.card.Read(dst, src, offset)
	d.result, d.waiting = time.Now(), d.skip < 0 && d.steps > 0
	return err
}

// BenchmarkHostStep times the engine's own work in a decode step, on a card that takes no time, with every stream
// being read. It leaves out what a back end does to pack and launch a batch. Use -benchtime 1000x: a request must not
// end.
func BenchmarkHostStep(b *testing.B) {
	for _, sequences := range []int{1, 32, 256} {
		for _, policy := range []string{"off", "fixed", "adaptive"} {
			b.Run(fmt.Sprintf("sequences=%d/%s", sequences, policy), func(b *testing.B) {
				o := shapes(b)
				if o.Speculation.Policy = policy; policy == "off" {
					o.Speculation = Speculation{}
				}
				o.Speculation.SyntheticAcceptance = new(0.72)
				d := &idler{card: newCard(h100, 1<<37), done: make(chan struct{})}
				e := must(open(b.Context(), o, only(d)))(b)
				d.skip, d.steps = sequences, min(b.N, 5000)
				steps := float64(d.steps)
				for i := range sequences {
					go drain(b.Context(), e, greedy(randomPrompt(i, 1024), 0))
				}
				<-d.done
				if err := e.Close(); err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(float64(d.whole)/steps, "ns/op")
				b.ReportMetric(float64(d.idle)/steps, "idle-ns/op")
			})
		}
	}
}

func drain(ctx context.Context, e *Engine, r Request) {
	stream, err := e.Generate(ctx, r)
	for err == nil {
		_, err = stream.Next()
	}
}

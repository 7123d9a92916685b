package scorer

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"hunch/internal/device"
)

// Rows are the logits after some consecutive tokens of a text.
type Rows struct {
	// Row i is Logits[i×Width:], of which the first Drawable count. Following[i] is the text's next token.
	Logits          []float32
	Width, Drawable int
	Following       []int32
}

func (r Rows) row(i int) []float32 { return r.Logits[i*r.Width:][:r.Drawable] }

// Tally adds up a run. Divergences are in nats.
type Tally struct {
	Tokens     int
	surprise   float64
	divergence float64
	agreed     int
}

// Perplexity is e to the mean of −ln p(next token).
func (t Tally) Perplexity() float64 { return math.Exp(t.surprise / float64(t.Tokens)) }

// Divergence is the mean Kullback-Leibler divergence of the run from its baseline: Σ p ln(p/q), with p the baseline's.
func (t Tally) Divergence() float64 { return t.divergence / float64(t.Tokens) }

// Agreement is the share of tokens after which the run and its baseline have the same likeliest token.
func (t Tally) Agreement() float64 { return float64(t.agreed) / float64(t.Tokens) }

// Add counts rows, on all cores. baseline is nil, or the same rows from another run, Drawable wide.
func (t *Tally) Add(r Rows, baseline []float32) error {
	each := make([]Tally, len(r.Following))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, next := range r.Following {
		workers.Go(func() error {
			logits := r.row(i)
			total := logTotal(logits)
			if math.IsNaN(total) {
				return fmt.Errorf("the logits for token %d are not finite: an activation overflowed, or the "+
					"checkpoint is damaged", t.Tokens+i+1)
			}
			if each[i].surprise = total - float64(logits[next]); baseline != nil {
				each[i].compare(baseline[i*r.Drawable:][:r.Drawable], logits, total)
			}
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	for _, row := range each { // in order, so that the sums repeat
		t.surprise, t.divergence, t.agreed = t.surprise+row.surprise, t.divergence+row.divergence, t.agreed+row.agreed
	}
	t.Tokens += len(each)
	return nil
}

func (t *Tally) compare(baseline, logits []float32, total float64) {
	baseTotal := logTotal(baseline)
	for id, logit := range baseline {
		if logP := float64(logit) - baseTotal; !math.IsInf(logP, -1) {
			t.divergence += math.Exp(logP) * (logP - (float64(logits[id]) - total))
		}
	}
	if slices.Index(baseline, slices.Max(baseline)) == slices.Index(logits, slices.Max(logits)) {
		t.agreed++
	}
}

// logTotal is ln Σ exp(logit), and NaN if a logit is NaN or +∞.
func logTotal(logits []float32) float64 {
	largest, sum := float64(slices.Max(logits)), 0.0
	for _, logit := range logits {
		sum += math.Exp(float64(logit) - largest)
	}
	return largest + math.Log(sum)
}

// Spool keeps a baseline's logits in a temporary file, so that only one model has to be loaded at a time.
type Spool struct {
	file    *os.File
	read    int64
	scratch []float32
}

// NewSpool returns an empty spool. Its file has no name, and so cannot outlive the process.
func NewSpool() (*Spool, error) {
	file, err := os.CreateTemp("", "hunch-logits")
	if err != nil {
		return nil, fmt.Errorf("%w: set TMPDIR to a writable folder", err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Spool{file: file}, nil
}

// Keep appends rows.
func (s *Spool) Keep(r Rows) error {
	for i := range r.Following {
		if _, err := s.file.Write(device.Bytes(r.row(i))); err != nil {
			return fmt.Errorf("keeping %d bytes of logits a token: %w; lower --max-tokens, or set TMPDIR to a folder "+
				"with more room", 4*r.Drawable, err)
		}
	}
	return nil
}

// Next returns the next kept rows that match r. They are valid until the next call.
func (s *Spool) Next(r Rows) ([]float32, error) {
	s.scratch = slices.Grow(s.scratch[:0], len(r.Following)*r.Drawable)[:len(r.Following)*r.Drawable]
	n, err := s.file.ReadAt(device.Bytes(s.scratch), s.read)
	if s.read += int64(n); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return s.scratch, err
}

// Close frees the file.
func (s *Spool) Close() error { return s.file.Close() }

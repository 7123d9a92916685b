package result

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"hunch/cmd/hunch/internal/bench/load"
)

// Axis is what a sweep varies.
type Axis string

// The axes, by the flags that set them for one run.
const (
	Concurrency Axis = "max-concurrency"
	Rate        Axis = "request-rate"
	MaxNumSeqs  Axis = "max-num-seqs"
)

// axisWords are an axis's title, and its unit after 1 and after any other number.
var axisWords = map[Axis][3]string{
	Concurrency: {"Requests at once", "request", "requests"},
	Rate:        {"Requests a second", "request a second", "requests a second"},
	MaxNumSeqs:  {"--max-num-seqs", "running request", "running requests"},
}

// Off is the variant that all others are measured against.
const Off = "off"

// Run is one variant at one value of the axis, once.
type Run struct {
	At      float64 `json:"at"`
	Variant string  `json:"variant"`
	Repeat  int     `json:"repeat"`
	load.Figures
}

// cell is the repeats of one variant at one value. None has a failure.
type cell struct {
	at      float64
	variant string
	runs    []Run
	// gain is over Off in the same repeat, and means nothing while pairs is 0. The true gain is within a factor
	// 1 + noise of it, with 95% confidence. One pair does not tell the noise, which is then infinite.
	gain, noise float64
	pairs       int
}

// leastNoise keeps a few repeats that happen to agree from proving a difference that nobody could feel.
const leastNoise = 0.01

// largeNoise is where "no difference" stops being a useful answer.
const largeNoise = 0.1

// speed is output tokens a second. At a fixed rate of requests that is given, so there latency decides.
func (a Axis) speed(f load.Figures) float64 {
	if a == Rate {
		return 1 / f.Latency[load.E2EL]["mean"]
	}
	return f.OutputThroughput
}

// cells come in the order of the axis, and then of the variants as they first ran.
func (r Result) cells() (cells []cell) {
	var values []float64
	for _, run := range r.Runs {
		values = append(values, run.At)
	}
	slices.Sort(values)
	for _, at := range slices.Compact(values) {
		var here []cell
		for _, variant := range r.variants() {
			if runs := r.runsOf(at, variant); len(runs) > 0 {
				here = append(here, cell{at: at, variant: variant, runs: runs})
			}
		}
		if len(here) > 0 && here[0].variant == Off {
			r.Axis.setGains(here)
		}
		cells = append(cells, here...)
	}
	return cells
}

// setGains compares the cells of one value with the first, over the repeats that all of them have. It is a two-way
// analysis of variance of the logarithms: what is left once each variant and each repeat has its mean is noise.
func (a Axis) setGains(cells []cell) {
	var repeats [][]float64 // [repeat][cell]
	for _, first := range cells[0].runs {
		var logs []float64
		for _, c := range cells {
			if i := slices.IndexFunc(c.runs, func(run Run) bool { return run.Repeat == first.Repeat }); i >= 0 {
				logs = append(logs, math.Log(a.speed(c.runs[i].Figures)))
			}
		}
		if len(logs) == len(cells) {
			repeats = append(repeats, logs)
		}
	}
	count, means := float64(len(repeats)), make([]float64, len(cells))
	for _, logs := range repeats {
		for i, x := range logs {
			means[i] += x / count
		}
	}
	squares, noise := 0.0, math.Inf(1)
	for _, logs := range repeats {
		for i, x := range logs {
			squares += math.Pow(x-means[i]-mean(logs)+mean(means), 2)
		}
	}
	if freedom := (len(repeats) - 1) * (len(cells) - 1); freedom > 0 {
		noise = max(math.Expm1(studentT(freedom)*math.Sqrt(2*squares/float64(freedom)/count)), leastNoise)
	}
	for i := range cells {
		cells[i].gain, cells[i].noise, cells[i].pairs = math.Exp(means[i]-means[0]), noise, len(repeats)
	}
}

// studentT bounds 95% of the distribution. Past its table it is a little too wide.
func studentT(freedom int) float64 {
	quantiles := []float64{12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179}
	return quantiles[min(freedom, len(quantiles))-1]
}

func (r Result) variants() []string {
	names := []string{Off}
	for _, run := range r.Runs {
		if !slices.Contains(names, run.Variant) {
			names = append(names, run.Variant)
		}
	}
	return names
}

func (r Result) runsOf(at float64, variant string) []Run {
	return slices.DeleteFunc(slices.Clone(r.Runs), func(run Run) bool {
		return run.At != at || run.Variant != variant || run.Failed > 0 || run.Completed == 0
	})
}

func mean(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}

func (c cell) mean(of func(load.Figures) float64) float64 {
	values := make([]float64, len(c.runs))
	for i, run := range c.runs {
		values[i] = of(run.Figures)
	}
	return mean(values)
}

func throughput(f load.Figures) float64 { return f.OutputThroughput }

func meanOf(latency string) func(load.Figures) float64 {
	return func(f load.Figures) float64 { return f.Latency[latency]["mean"] }
}

// drafts pools the repeats' counts.
func (c cell) drafts() (drafts, accepted float64, byPosition []float64) {
	for _, run := range c.runs {
		if a := run.Acceptance; a != nil {
			drafts, accepted = drafts+float64(a.Drafts), accepted+float64(a.Accepted)
			for i, share := range a.ByPosition {
				if i == len(byPosition) {
					byPosition = append(byPosition, 0)
				}
				byPosition[i] += share * float64(a.Drafts)
			}
		}
	}
	for i := range byPosition {
		byPosition[i] /= drafts
	}
	return drafts, accepted, byPosition
}

func (c cell) pays() bool  { return c.gain > 1+c.noise }
func (c cell) loses() bool { return c.gain < 1/(1+c.noise) }

func number(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

func (a Axis) spell(at float64) string {
	if at == 1 {
		return "1 " + axisWords[a][1]
	}
	return number(at) + " " + axisWords[a][2]
}

// Verdict has a sentence for each variant of a sweep, and a last one if the noise is large.
func (r Result) Verdict() (sentences []string) {
	all := r.cells()
	for _, variant := range r.variants() {
		cells := slices.DeleteFunc(slices.Clone(all), func(c cell) bool { return c.variant != variant || c.pairs == 0 })
		if variant != Off && len(cells) > 0 {
			sentences = append(sentences, variant+": "+r.Axis.judge(cells)+".")
		}
	}
	if slices.ContainsFunc(all, func(c cell) bool { return c.pairs > 1 && c.noise > largeNoise }) {
		return append(sentences, "The noise could hide a real difference: add --repeats, or use a quieter machine.")
	}
	return sentences
}

// judge claims only what the noise allows.
func (a Axis) judge(cells []cell) string {
	var paying, losing, once []string
	var best cell
	noise, run := 0.0, 0 // among the undecided; the paying cells from the first on
	for i, c := range cells {
		switch {
		case c.pairs == 1:
			once = append(once, fmt.Sprintf("%.2f× at %s", c.gain, number(c.at)))
		case c.pays():
			if paying = append(paying, number(c.at)); run == i {
				run++
			}
			if c.gain > best.gain {
				best = c
			}
		case c.loses():
			losing = append(losing, fmt.Sprintf("%s (%.2f×)", number(c.at), c.gain))
		default:
			noise = max(noise, c.noise)
		}
	}

	var parts []string
	rest := "elsewhere"
	if len(paying) > 0 {
		parts = append(parts, fmt.Sprintf("%.2f× at %s", best.gain, a.spell(best.at)))
		switch {
		case len(cells) == 1:
		case run == len(cells):
			parts = append(parts, "pays up to "+paying[run-1]+", the most that was tried")
		case run == len(paying):
			parts, rest = append(parts, "pays up to "+paying[run-1]), "above"
		default:
			parts = append(parts, "pays at "+strings.Join(paying, ", "))
		}
	}
	if len(losing) > 0 {
		parts, rest = append(parts, "loses at "+strings.Join(losing, ", ")), "elsewhere"
	}
	if within := fmt.Sprintf(" (noise up to %.0f%%)", 100*noise); noise > 0 && len(parts) == 0 {
		parts = append(parts, "no difference"+within)
	} else if noise > 0 {
		parts = append(parts, "no difference "+rest+within)
	}
	if len(once) > 0 {
		parts = append(parts, strings.Join(once, ", ")+" in one repeat, which cannot tell a difference from noise")
	}
	return strings.Join(parts, ", ")
}

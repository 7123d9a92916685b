package result

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"math"
	"path"
	"slices"

	"hunch/cmd/hunch/internal/bench/load"
)

//go:embed report.html
var reportSource string

var reportPage = template.Must(template.New("report").Parse(reportSource))

// Report returns one page that needs no other file and no script.
func (r Result) Report() ([]byte, error) {
	page := struct {
		Result
		Model, Method string
		Warnings      []string
		Charts        []template.HTML
		Table         [][]string
	}{Result: r, Model: r.Setup["model"], Warnings: r.warnings()}

	cells := r.cells()
	var charts []string
	if r.Benchmark == Sweep {
		page.Table, page.Method = r.sweepTable(), r.method()
		charts = []string{r.speedUpChart(cells), r.latencyChart(cells)}
	} else {
		cells, page.Table = []cell{{runs: []Run{{Figures: *r.Figures}}}}, [][]string{{"Figure", "Value"}}
		for _, l := range lines(*r.Figures) {
			if l.label != "" {
				page.Table = append(page.Table, []string{l.label, l.text()})
			}
		}
	}
	for _, chart := range append(charts, r.acceptanceChart(cells), r.stepChart(cells)) {
		if chart != "" {
			page.Charts = append(page.Charts, template.HTML(chart)) // a canvas escapes all its text
		}
	}
	var text bytes.Buffer
	err := reportPage.Execute(&text, page)
	return text.Bytes(), err
}

// Plot returns a sweep's chart of speed-ups as an SVG file.
func (r Result) Plot() ([]byte, error) {
	chart := r.speedUpChart(r.cells())
	if chart == "" {
		return nil, errors.New("--plot needs a sweep in which off has finished at least once")
	}
	return []byte(chart), nil
}

// caption goes with a chart wherever it is shown, so it has what must not be lost.
func (r Result) caption() string {
	text := path.Base(r.Setup["model"])
	if draft := r.Setup["draft"]; draft != "" {
		text += " with " + path.Base(draft)
	}
	if r.Setup["synthetic.weights"] == "true" {
		text += ", dummy weights"
	}
	if acceptance := r.Setup["synthetic.acceptance"]; cmp.Or(acceptance, "none") != "none" {
		text += ", synthetic acceptance " + acceptance
	}
	return text
}

// bySeries gives each variant a line through the points that its cells have.
func (r Result) bySeries(cells []cell, points func(cell) []point) (all []series, most point) {
	// The one cell of a benchmark that is no sweep has no variant.
	for i, variant := range append(r.variants(), "") {
		s := series{name: variant, colour: colour(i)}
		for _, c := range cells {
			if c.variant == variant {
				s.points = append(s.points, points(c)...)
			}
		}
		for _, p := range s.points {
			most.x, most.y = max(most.x, p.x), max(most.y, p.y)
		}
		if len(s.points) > 0 {
			all = append(all, s)
		}
	}
	return all, most
}

func (r Result) speedUpChart(cells []cell) string {
	x := scale{title: axisWords[r.Axis][0], logarithmic: true}
	all, most := r.bySeries(cells, func(c cell) []point {
		if c.pairs == 0 {
			return nil
		}
		x.ticks = append(x.ticks, c.at)
		p := point{x: c.at, y: c.gain, tip: fmt.Sprintf("%s: %.2f× at %s", c.variant, c.gain, r.Axis.spell(c.at))}
		if c.variant != Off && !math.IsInf(c.noise, 1) {
			p.low, p.high = c.gain/(1+c.noise), c.gain*(1+c.noise)
		}
		return []point{p}
	})
	if len(all) == 0 {
		return ""
	}
	slices.Sort(x.ticks)
	x.ticks = slices.Compact(x.ticks)
	return lineChart("Speed-up over no speculation", r.caption(), x, roundScale("Speed-up", 1.1*most.y), all)
}

func (r Result) latencyChart(cells []cell) string {
	all, most := r.bySeries(cells, func(c cell) []point {
		tip := c.variant + " at " + r.Axis.spell(c.at)
		return []point{{x: c.mean(throughput), y: c.mean(meanOf(load.TPOT)), tip: tip}}
	})
	if len(all) == 0 {
		return ""
	}
	return lineChart("Latency against throughput", "Lower and further right is better",
		roundScale("Output tokens a second", most.x), roundScale("Mean TPOT (ms)", most.y), all)
}

func (r Result) acceptanceChart(cells []cell) string {
	caption := "Share of the drafts whose token at that position was accepted"
	if r.Benchmark == Sweep && len(cells) > 0 {
		caption += ", at " + r.Axis.spell(cells[0].at)
	}
	all, most := r.bySeries(cells, func(c cell) (points []point) {
		_, _, byPosition := c.drafts()
		for i := 0; c.at == cells[0].at && i < len(byPosition); i++ {
			percent := 100 * byPosition[i]
			points = append(points, point{x: float64(i), y: percent, tip: fmt.Sprintf("%.1f%%", percent)})
		}
		return points
	})
	if len(all) == 0 {
		return ""
	}
	x := scale{title: "Position in the draft"}
	for i := range int(most.x) + 1 {
		x.ticks = append(x.ticks, float64(i))
	}
	return lineChart("Acceptance by position", caption, x, roundScale("Accepted (%)", 100), all)
}

func (r Result) stepChart(cells []cell) string {
	var stacks []stack
	for _, c := range cells {
		s, steps := stack{label: "mean", parts: make([]float64, len(phaseNames))}, 0
		if r.Benchmark == Sweep {
			s.label = c.variant + " at " + number(c.at)
		}
		for _, run := range c.runs {
			if run.Phases != nil {
				steps += run.Phases.Steps
				for i, seconds := range phaseSeconds(*run.Phases) {
					s.parts[i] += seconds
				}
			}
		}
		for i := range s.parts {
			s.parts[i] *= 1e3 / float64(steps)
		}
		if steps > 0 {
			stacks = append(stacks, s)
		}
	}
	if len(stacks) == 0 {
		return ""
	}
	return stackChart("Time of a step (ms)", "Means over all steps, prefill included", phaseNames, stacks)
}

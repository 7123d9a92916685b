package result

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"hunch/cmd/hunch/internal/bench/load"
)

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// line is one figure. Without a label it is a heading.
type line struct {
	heading, label string
	value          float64
	decimals       int
}

func (l line) text() string { return strconv.FormatFloat(l.value, 'f', l.decimals, 64) }

// latencyWords has each latency's heading and its name in a label, in the order of the table.
var latencyWords = []struct{ key, heading, name string }{
	{load.TTFT, "Time to First Token", "TTFT"},
	{load.TPOT, "Time per Output Token (excl. 1st token)", "TPOT"},
	{load.ITL, "Inter-token Latency", "ITL"},
	{load.E2EL, "End-to-end Latency", "E2EL"},
	{load.Wait, "Wait for the Concurrency Limit", "wait"},
	{load.Batch, "Latency of a Batch", "batch latency"},
}

// lines has the labels of vLLM's table, which people's scripts look for, and some more.
func lines(f load.Figures) []line {
	var all []line
	count := func(label string, n int) { all = append(all, line{label: label, value: float64(n)}) }
	figure := func(label string, x float64) { all = append(all, line{label: label, value: x, decimals: 2}) }
	heading := func(text string) { all = append(all, line{heading: text}) }

	count("Successful requests", f.Completed)
	count("Failed requests", f.Failed)
	count("Ended by length", f.Finishes["length"])
	count("Ended by an end token", f.Finishes["stop"])
	figure("Benchmark duration (s)", f.Duration)
	count("Total input tokens", f.InputTokens)
	count("Total generated tokens", f.OutputTokens)
	figure("Request throughput (req/s)", f.RequestThroughput)
	if f.Goodput != nil {
		figure("Request goodput (req/s)", *f.Goodput)
	}
	figure("Output token throughput (tok/s)", f.OutputThroughput)
	figure("Total token throughput (tok/s)", f.TotalThroughput)
	for _, words := range latencyWords {
		spread, ok := f.Latency[words.key]
		if !ok {
			continue
		}
		heading(words.heading)
		for _, statistic := range statistics(spread) {
			figure(strings.ToUpper(statistic[:1])+statistic[1:]+" "+words.name+" (ms)", spread[statistic])
		}
	}
	if a := f.Acceptance; a != nil {
		heading("Speculative Decoding")
		figure("Acceptance rate (%)", a.Percent)
		figure("Acceptance length", a.Length)
		count("Drafts", a.Drafts)
		count("Draft tokens", a.Drafted)
		count("Accepted tokens", a.Accepted)
		for i, share := range a.ByPosition {
			figure(fmt.Sprintf("Accepted at position %d (%%)", i), 100*share)
		}
		if rates := ratesByRequest(a); len(rates) > 0 {
			spread := load.Measures{Percentiles: []float64{0}}.Spread(rates)
			figure("Rate of the worst request (%)", spread["p0"])
			figure("Rate of the median request (%)", spread["median"])
			figure("Rate of the best request (%)", spread["max"])
		}
	}
	if p := f.Phases; p != nil && p.Steps > 0 && f.Duration > 0 {
		heading("Time of a Step")
		count("Steps", p.Steps)
		for i, seconds := range phaseSeconds(*p) {
			if phaseNames[i] != "Host" || seconds > 0 {
				each := 1e3 * seconds / float64(p.Steps)
				all = append(all, line{label: phaseNames[i] + " (ms)", value: each, decimals: 3})
			}
		}
		figure("Steps' share of the duration (%)", 100*p.Total()/f.Duration)
	}
	return all
}

var phaseNames = []string{"Proposing", "Scoring", "Verifying", "Host"}

func phaseSeconds(p load.Phases) []float64 { return []float64{p.Propose, p.Score, p.Verify, p.Host} }

func statistics(s load.Spread) []string {
	percentiles := slices.DeleteFunc(sortedKeys(s), func(key string) bool { return !strings.HasPrefix(key, "p") })
	value := func(key string) float64 {
		x, _ := strconv.ParseFloat(key[1:], 64) // a damaged key only sorts first
		return x
	}
	slices.SortFunc(percentiles, func(a, b string) int { return cmp.Compare(value(a), value(b)) })
	return slices.Concat([]string{"mean", "median"}, percentiles, []string{"max"})
}

func ratesByRequest(a *load.Acceptance) (percents []float64) {
	for i, drafted := range a.DraftedBy[:min(len(a.DraftedBy), len(a.AcceptedBy))] {
		if drafted > 0 {
			percents = append(percents, 100*float64(a.AcceptedBy[i])/float64(drafted))
		}
	}
	return percents
}

// sweepTable has a row of headings, and one for each cell.
func (r Result) sweepTable() [][]string {
	rows := [][]string{{
		axisWords[r.Axis][0], "Variant", "Tokens/s", "Speed-up", "Noise",
		"TTFT ms", "TPOT ms", "E2EL ms", "Tokens/draft",
	}}
	for _, c := range r.cells() {
		gain, noise, length := "", "", ""
		if c.variant != Off && c.pairs > 0 {
			gain, noise = fmt.Sprintf("%.2f×", c.gain), "unknown"
			if !math.IsInf(c.noise, 1) {
				noise = fmt.Sprintf("%.0f%%", 100*c.noise)
			}
		}
		if drafts, accepted, _ := c.drafts(); drafts > 0 {
			length = fmt.Sprintf("%.2f", 1+accepted/drafts)
		}
		figure := func(of func(load.Figures) float64) string { return fmt.Sprintf("%.1f", c.mean(of)) }
		rows = append(rows, []string{
			number(c.at), c.variant, figure(throughput), gain, noise,
			figure(meanOf(load.TTFT)), figure(meanOf(load.TPOT)), figure(meanOf(load.E2EL)), length,
		})
	}
	return rows
}

// method says how a sweep's table is to be read.
func (r Result) method() string {
	measure := "output tokens over wall time"
	if r.Axis == Rate {
		measure = "the mean end-to-end latency"
	}
	return "Speed-up compares " + measure + " with off. Noise is its 95% confidence interval over the repeats. " +
		"Latencies are means."
}

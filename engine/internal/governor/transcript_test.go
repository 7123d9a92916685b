package governor

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"hunch/proposer"
)

// A transcript in testdata is a story, a command a line, with "#" before comments:
//
//	join NAME count=1 context=200 left=100000 model=0.7 match=0 copy=0 chance=0
//	                             chance=1 draws the verdicts at random; otherwise they are evenly spaced
//	                             reach=2 beyond=0.1 is the drafter's acceptance after its first two tokens
//	set NAME model=0.1           the drafter's true acceptance; copy is a match's, and match its length
//	leave NAME
//	drafter one_pass=1           a whole draft takes one pass; this comes first
//	machine pace=1 rows=1        factors on all true times, and on those of the target's passes over one row each
//	run STEPS
//	expect NAME length=3..5 drafting=1 model=1 lookup=0 load=0 low_acceptance=0 too_short=0
//	expect all gain=1.9..
//
// Expectations are about the latest run: a mean length, and shares of the group's steps. gain is the true speed
// over that without drafts. They are worked out from the true costs below; none is a recording of the governor.
func TestTranscripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("there are no transcripts")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			w := newWorld()
			for i, line := range strings.Split(string(text), "\n") {
				line, _, _ = strings.Cut(line, "#")
				if err := w.obey(strings.Fields(line)); err != nil {
					t.Errorf("%s:%d: %s: %v", path, i+1, line, err)
				}
			}
		})
	}
}

func padded(rows int) int {
	if rows <= 2 || rows > 256 {
		return rows
	}
	return (rows + 7) / 8 * 8
}

// The true costs, in milliseconds: the target's 14 hide 40 rows, and each further row costs 0.2 on top of 6.
func trueTarget(p Pass) float64 {
	return max(14, 6+0.2*float64(padded(p.rows))) + p.keys*64e-6 + p.pairs*7e-6
}

func trueDraft(p Pass) float64 { return 1.4 + 0.01*float64(p.rows) + p.keys*26e-6 + p.pairs*1e-6 }

func milliseconds(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }

func calibrated(cost func(Pass) float64) *Curve {
	b := Bench{Pad: padded, Context: 16384, Time: func(context, rows int) time.Duration {
		var p Pass
		p.Add(context, rows)
		return milliseconds(cost(p))
	}}
	for rows := 1; rows <= 256; rows = padded(rows + 1) {
		b.Rows = append(b.Rows, rows)
	}
	return Calibrate(b)
}

type member struct {
	Candidate
	group    string
	settings map[string]float64
	// luck replaces chance: a token is accepted whenever the rates that were added up pass 1. Each position of the
	// drafter's has a sum of its own, or the rejections would always fall on the same one.
	luck   map[string]*[17]float64
	random *rand.Rand
}

func (m *member) accepts(kind string, position int) bool {
	if m.settings["chance"] > 0 {
		return m.random.Float64() < m.settings[kind]
	}
	if kind == "copy" {
		position = 0
	}
	whole, part := math.Modf(m.luck[kind][position] + m.settings[kind])
	m.luck[kind][position] = part
	return whole > 0
}

type world struct {
	governor *Governor
	onePass  bool
	members  []*member
	machine  map[string]float64
	random   *rand.Rand
	// tally sums, for each group, what the latest run did.
	tally map[string]map[string]float64
}

func newWorld() *world {
	return &world{
		governor: New(calibrated(trueTarget), calibrated(trueDraft), false),
		machine:  map[string]float64{"pace": 1, "rows": 1},
		random:   rand.New(rand.NewPCG(1, 2)),
	}
}

func number(text string, absent float64) float64 {
	if text == "" {
		return absent
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		panic(err)
	}
	return value
}

func assign(settings map[string]float64, words []string) map[string]float64 {
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		if _, known := settings[key]; !known {
			panic("unknown setting " + key)
		}
		settings[key] = number(value, 0)
	}
	return settings
}

func (w *world) obey(words []string) error {
	if len(words) == 0 {
		return nil
	}
	switch words[0] {
	case "join":
		w.join(words[1], words[2:])
	case "set":
		for _, m := range w.members {
			if m.group == words[1] {
				assign(m.settings, words[2:])
			}
		}
	case "leave":
		w.members = slices.DeleteFunc(w.members, func(m *member) bool { return m.group == words[1] })
	case "drafter":
		w.onePass = assign(map[string]float64{"one_pass": 0}, words[1:])["one_pass"] > 0
		w.governor = New(calibrated(trueTarget), calibrated(trueDraft), w.onePass)
	case "machine":
		assign(w.machine, words[1:])
	case "run":
		w.tally = map[string]map[string]float64{"all": {}}
		for range int(number(words[1], 0)) {
			w.step()
		}
	case "expect":
		return w.expect(words[1], words[2:])
	default:
		return fmt.Errorf("%q is no command", words[0])
	}
	return nil
}

func (w *world) join(group string, words []string) {
	s := assign(map[string]float64{
		"count": 1, "context": 200, "left": 1e5, "model": 0.7, "match": 0, "copy": 0, "chance": 0,
		"reach": 16, "beyond": 0,
	}, words)
	for i := range int(s["count"]) {
		c := Candidate{History: &History{}, Produced: 1, ModelLength: 16}
		c.Context, c.Lag, c.Remaining = int(s["context"]), int(s["context"]), int(s["left"])
		var phases [17]float64
		for position := range phases {
			phases[position] = math.Mod(0.618*float64(i+1+position), 1)
		}
		luck := map[string]*[17]float64{"model": new(phases), "beyond": new(phases), "copy": new(phases)}
		w.members = append(w.members, &member{c, group, maps.Clone(s), luck, w.random})
	}
}

func (w *world) step() {
	var candidates []Candidate
	for _, m := range w.members {
		if m.Match = (Match{}); m.settings["match"] > 0 {
			m.Match = Match{proposer.Lookup, int(m.settings["match"]), 16}
		}
		candidates = append(candidates, m.Candidate)
	}
	var target, plain Pass
	var draft []Pass
	var results []Result
	tokens := 0
	choices, _ := w.governor.Choose(Step{Candidates: candidates, Rows: 2048})
	for i, choice := range choices {
		m := w.members[i]
		target.Add(m.Context, 1+choice.Length)
		plain.Add(m.Context, 1)
		passes, rows := choice.Length, m.Lag+m.Backlog
		if w.onePass {
			passes, rows = 1, rows+choice.Length-1
		}
		for pass := 0; choice.Origin == proposer.Model && pass < passes; pass, rows = pass+1, 1 {
			if pass == len(draft) {
				draft = append(draft, Pass{})
			}
			draft[pass].Add(m.Context-rows, rows)
		}
		results = append(results, m.verify(choice, w.onePass))
		tokens += results[i].Emitted
		w.count(m.group, choice)
	}
	scoring, drafting := w.machine["pace"]*trueTarget(target), 0.0
	if target.rows > plain.rows {
		scoring *= w.machine["rows"]
	}
	for _, p := range draft {
		drafting += w.machine["pace"] * trueDraft(p)
	}
	w.governor.Learn(results, milliseconds(scoring), milliseconds(drafting))
	w.tally["all"]["gain"] += w.machine["pace"] * trueTarget(plain) * float64(tokens) / float64(len(w.members))
	w.tally["all"]["steps"] += scoring + drafting
}

// verify leaves a member's context as it is, so that costs stay too.
func (m *member) verify(choice Choice, onePass bool) Result {
	run := func(kind string, most int) (length int) {
		for length < most && m.accepts(kind, length) {
			length++
		}
		return length
	}
	r := Result{History: m.History, Match: m.Match, Cached: m.Context, Known: 1, Drafted: choice.Length}
	var accepted, agreed int
	if choice.Origin == proposer.Model {
		reach := int(m.settings["reach"])
		if accepted = run("model", min(choice.Length, reach)); accepted == reach {
			accepted += run("beyond", choice.Length-reach)
		}
		agreed = run("copy", accepted+1)
		r.DrafterCached, r.DrafterKnown = m.Context-m.Lag-m.Backlog, m.Lag+m.Backlog
		if m.Lag = 1 + accepted/choice.Length; onePass {
			m.Lag, m.Backlog = min(accepted+1, 2), max(accepted-1, 0)
		}
	} else {
		agreed = run("copy", choice.Length+1)
		accepted = min(agreed, choice.Length)
		m.Lag, m.Backlog = min(m.Lag+m.Backlog+accepted+1, m.Context), 0
	}
	r.Accepted, r.Emitted, r.Agreed = accepted, accepted+1, agreed
	m.Produced += r.Emitted
	return r
}

func (w *world) count(group string, c Choice) {
	if w.tally[group] == nil {
		w.tally[group] = map[string]float64{}
	}
	tally := w.tally[group]
	tally["steps"]++
	tally["length"] += float64(c.Length)
	for key, holds := range map[string]bool{
		"drafting": c.Length > 0, "model": c.Origin == proposer.Model, "lookup": c.Origin == proposer.Lookup,
		"load": c.Reason == Load, "low_acceptance": c.Reason == LowAcceptance, "too_short": c.Reason == Length,
	} {
		if tally[key] += 0; holds {
			tally[key]++
		}
	}
}

func (w *world) expect(group string, words []string) error {
	for _, word := range words {
		key, bounds, _ := strings.Cut(word, "=")
		low, high, isRange := strings.Cut(bounds, "..")
		if !isRange {
			high = low
		}
		sum, known := w.tally[group][key]
		if got := sum / w.tally[group]["steps"]; !known || got < number(low, 0) || got > number(high, math.Inf(1)) {
			return fmt.Errorf("%s is %.3f", key, got)
		}
	}
	return nil
}

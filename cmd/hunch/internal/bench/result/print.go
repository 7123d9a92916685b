package result

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"strings"
	"text/tabwriter"
	"unicode"
)

const tableWidth = 50

// printable keeps a file's or a server's text from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func printLines(w io.Writer, prefix string, texts []string) {
	for _, text := range texts {
		fmt.Fprintln(w, prefix+printable(text))
	}
}

func printTable(w io.Writer, rows [][]string, flags uint) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', flags)
	for _, row := range rows {
		for _, text := range row {
			fmt.Fprint(table, printable(text), "\t")
		}
		fmt.Fprintln(table)
	}
	table.Flush()
}

func centred(text, fill string) string {
	room := max(tableWidth-len(text), 0)
	return strings.Repeat(fill, room/2) + text + strings.Repeat(fill, room-room/2)
}

// Print writes the result for a terminal.
func (r Result) Print(w io.Writer) {
	printLines(w, "Note: ", r.warnings())
	if r.Benchmark == Sweep {
		printTable(w, r.sweepTable(), tabwriter.AlignRight)
		fmt.Fprintf(w, "%s\n\n", r.method())
		printLines(w, "", r.Verdict())
		return
	}
	title := map[string]string{Serve: " Serving Benchmark Result ", Offline: " Offline Benchmark Result "}
	fmt.Fprintln(w, centred(title[r.Benchmark], "="))
	for _, l := range lines(*r.Figures) {
		if l.label == "" {
			fmt.Fprintln(w, centred(l.heading, "-"))
		} else {
			fmt.Fprintf(w, "%-40s %s\n", printable(l.label)+":", l.text())
		}
	}
	fmt.Fprintln(w, centred("", "="))
}

// Compare writes what makes two results unlike, and then their figures side by side.
func Compare(w io.Writer, a, b Result) {
	inputA, outputA := a.tokens()
	inputB, outputB := b.tokens()
	if inputA != inputB || outputA != outputB {
		fmt.Fprintf(w, "Warning: the token counts are unequal, so the two did different work: A has %d in and %d out, "+
			"B has %d in and %d out.\n", inputA, outputA, inputB, outputB)
	}
	printLines(w, "Note on A: ", a.warnings())
	printLines(w, "Note on B: ", b.warnings())

	if rows := differences(a.described(), b.described()); len(rows) == 0 {
		fmt.Fprintln(w, "No setting differs.")
	} else {
		printTable(w, append([][]string{{"Setting", "A", "B"}}, rows...), 0)
	}
	rows, others := [][]string{{"Figure", "A", "B", "B / A"}}, map[string]line{}
	for _, l := range b.comparable() {
		others[l.label] = l
	}
	for _, l := range a.comparable() {
		if other, ok := others[l.label]; ok && l.label != "" {
			ratio := ""
			if l.value != 0 {
				ratio = fmt.Sprintf("%.2f×", other.value/l.value)
			}
			rows = append(rows, []string{l.label, l.text(), other.text(), ratio})
		}
	}
	if fmt.Fprintln(w); len(rows) == 1 {
		fmt.Fprintln(w, "They have no figure in common.")
	} else {
		printTable(w, rows, 0)
	}
}

// described is the settings, spelt as flags, and the set-up.
func (r Result) described() map[string]string {
	all := map[string]string{"benchmark": r.Benchmark}
	maps.Copy(all, r.Setup)
	for name, value := range r.Settings {
		all["--"+name] = value
	}
	return all
}

func differences(a, b map[string]string) (rows [][]string) {
	both := maps.Clone(a)
	maps.Copy(both, b)
	for _, key := range sortedKeys(both) {
		if a[key] != b[key] {
			rows = append(rows, []string{key, cmp.Or(a[key], "-"), cmp.Or(b[key], "-")})
		}
	}
	return rows
}

func (r Result) comparable() (all []line) {
	if r.Figures != nil {
		return lines(*r.Figures)
	}
	for _, c := range r.cells() {
		where := c.variant + " at " + r.Axis.spell(c.at)
		all = append(all, line{label: where + " (tok/s)", value: c.mean(throughput), decimals: 2})
		if c.variant != Off && c.pairs > 0 {
			all = append(all, line{label: where + " (speed-up)", value: c.gain, decimals: 2})
		}
	}
	return all
}

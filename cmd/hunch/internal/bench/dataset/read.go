package dataset

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"hunch/internal/textfile"
)

// record is what a benchmark keeps of an entry. Only ShareGPT has a reply.
type record struct{ prompt, reply, category string }

// parsers decode one entry of a kind. A record without a prompt is skipped.
var parsers = map[string]func(*json.Decoder) (record, error){
	ShareGPT: parseShareGPT, InstructCoder: parseInstructCoder, SpecBench: parseSpecBench, Custom: parseCustom,
}

func parseShareGPT(d *json.Decoder) (record, error) {
	type turn struct{ From, Value string }
	var entry struct{ Conversations []turn }
	if err := d.Decode(&entry); err != nil {
		return record{}, err
	}
	// A conversation that was split may begin with the assistant. A turn without a speaker is taken for the user's.
	turns := entry.Conversations
	first := slices.IndexFunc(turns, func(t turn) bool { return t.From == "human" || t.From == "user" || t.From == "" })
	if first < 0 || first+1 == len(turns) {
		return record{}, nil
	}
	return record{prompt: turns[first].Value, reply: turns[first+1].Value}, nil
}

func parseInstructCoder(d *json.Decoder) (record, error) {
	var entry struct{ Input, Instruction string }
	if err := d.Decode(&entry); err != nil || entry.Instruction == "" {
		return record{}, cmp.Or(err, lacks("instruction"))
	}
	return record{prompt: entry.Input + "\n\n" + entry.Instruction + " Reply with the code alone."}, nil
}

func parseSpecBench(d *json.Decoder) (record, error) {
	var entry struct {
		Turns    []string
		Category string
	}
	if err := d.Decode(&entry); err != nil || len(entry.Turns) == 0 || entry.Turns[0] == "" {
		return record{}, cmp.Or(err, lacks("turns"))
	}
	return record{prompt: entry.Turns[0], category: entry.Category}, nil
}

func parseCustom(d *json.Decoder) (record, error) {
	var entry struct{ Prompt, Category string }
	if err := d.Decode(&entry); err != nil || entry.Prompt == "" {
		return record{}, cmp.Or(err, lacks("prompt"))
	}
	return record{prompt: entry.Prompt, category: entry.Category}, nil
}

func lacks(field string) error {
	return fmt.Errorf("its field %q is missing or empty: add it, or give the --dataset-name that fits", field)
}

// readRecords streams a JSON array or JSON Lines, for as long as yield returns true.
func readRecords(path, kind string, yield func(record) bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := &lineCounter{from: textfile.NewReader(file)}
	text := bufio.NewReader(lines)
	isArray, err := skipTo(text, '[')
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	decoder := json.NewDecoder(text)
	skipped := lines.read - int64(text.Buffered())
	fail := func(offset int64, cause error) error {
		return fmt.Errorf("%s, line %d: %w", path, lines.lineFrom(skipped+offset), explain(cause))
	}
	if isArray {
		_, _ = decoder.Token() // the bracket that was seen
	}

	for decoder.More() {
		start := decoder.InputOffset()
		r, err := parsers[kind](decoder)
		if err != nil {
			return fail(start, err)
		}
		if lines.forget(skipped + start); r.prompt != "" && !yield(r) {
			return nil
		}
	}
	if isArray {
		if _, err := decoder.Token(); err != nil {
			return fail(decoder.InputOffset(), io.ErrUnexpectedEOF)
		}
	}
	end := decoder.InputOffset()
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return fail(end, errors.New("something follows the last record: use one JSON array, or one object a line"))
	}
	return nil
}

// skipTo skips white space, and reports whether the given byte comes next.
func skipTo(text *bufio.Reader, want byte) (bool, error) {
	for {
		next, err := text.ReadByte()
		if err != nil {
			return false, err
		}
		if !strings.ContainsRune(whiteSpace, rune(next)) {
			return next == want, text.UnreadByte()
		}
	}
}

const whiteSpace = " \t\r\n"

func explain(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field == "" {
		return fmt.Errorf("the record is a JSON %s, not an object", wrong.Value)
	} else if ok {
		return fmt.Errorf("the record's field %q must not be a JSON %s", strings.ToLower(wrong.Field), wrong.Value)
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("the record that begins here is not JSON (%w)", err)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return errors.New("the file is cut short: save or download it again")
	}
	return err
}

// lineCounter keeps the bytes from the latest record on, so that a line can be named without reading a pipe twice.
type lineCounter struct {
	from   io.Reader
	read   int64
	recent []byte // the last of those read
	breaks int    // before recent
}

func (c *lineCounter) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	c.read, c.recent = c.read+int64(n), append(c.recent, p[:n]...)
	return n, err
}

// forget drops the bytes before an offset.
func (c *lineCounter) forget(offset int64) {
	count := len(c.recent) - int(c.read-offset)
	c.breaks += bytes.Count(c.recent[:count], []byte{'\n'})
	c.recent = c.recent[count:]
}

// lineFrom is the line of the first value at or after an offset.
func (c *lineCounter) lineFrom(offset int64) int {
	c.forget(offset)
	c.forget(c.read - int64(len(bytes.TrimLeft(c.recent, whiteSpace+","))))
	return c.breaks + 1
}

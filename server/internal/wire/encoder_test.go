package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func write(e *Encoder, value any) {
	switch v := value.(type) {
	case nil:
		e.Null()
	case float64:
		e.Float(v)
	case string:
		if len(v)%2 == 0 {
			e.String(v)
		} else {
			e.Text(strings.SplitSeq(v, ""))
		}
	case []any:
		ListOf(e, v, func(element any) { write(e, element) })
	case map[string]any:
		e.Object(func() {
			for name, member := range v {
				write(e.Name(name), member)
			}
		})
	default:
		e.Value(v)
	}
}

func TestEncodingJSONReadsWhatIsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := anyValue(3).Draw(t, "value")
		var out bytes.Buffer
		e := NewEncoder(&out)
		write(e, value)
		var got any
		if err := errors.Join(e.Flush(), json.Unmarshal(out.Bytes(), &got)); err != nil {
			t.Fatalf("%v in %s", err, &out)
		}
		if !reflect.DeepEqual(got, value) {
			t.Fatalf("got %#v from %s, want %#v", got, &out, value)
		}
	})
}

// TestALongValueIsWrittenAsItIsMade also holds that the making ends with the reader.
func TestALongValueIsWrittenAsItIsMade(t *testing.T) {
	piece := strings.Repeat("x", 1000)
	pieces := slices.Repeat([]string{piece}, 10_000)
	for name, write := range map[string]func(e *Encoder, made *int){
		"list": func(e *Encoder, made *int) {
			ListOf(e, pieces, func(piece string) { *made++; e.String(piece) })
		},
		"text": func(e *Encoder, made *int) {
			e.Text(func(yield func(string) bool) {
				for *made < len(pieces) && yield(piece) {
					*made++
				}
			})
		},
	} {
		reader, writer := io.Pipe()
		reader.Close()
		e, made := NewEncoder(writer), 0
		write(e, &made)
		if err := e.Flush(); !errors.Is(err, io.ErrClosedPipe) || made*len(piece) > 2*flushBytes {
			t.Errorf("a %s for a closed pipe: %d pieces were made, and the error is %v", name, made, err)
		}
	}
}

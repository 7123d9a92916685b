// Package textfile turns the files that people save into UTF-8.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrEncoding is the error for bytes that are not text. Which code page they are in cannot be known.
var ErrEncoding = errors.New("the text is not UTF-8 (Windows-1252, perhaps): save the file as UTF-8")

// NewReader reads UTF-8, and UTF-16 that begins with a byte order mark, as PowerShell writes it. The mark is dropped.
// At anything else it gives the text so far, and then [ErrEncoding].
func NewReader(from io.Reader) io.Reader {
	decoder := transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator)
	return reader{transform.NewReader(from, decoder)}
}

type reader struct{ io.Reader }

func (r reader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		err = ErrEncoding
	}
	return n, err
}

// Read is [os.ReadFile] through [NewReader].
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(NewReader(file))
	if errors.Is(err, ErrEncoding) {
		return nil, fmt.Errorf("%s, line %d: %w", path, 1+bytes.Count(text, []byte("\n")), err)
	}
	return text, err
}

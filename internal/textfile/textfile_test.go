package textfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func read(t *testing.T, content string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "saved.txt")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	text, err := Read(path)
	return string(text), err
}

func TestMarkedFilesReadAsCleanOnesDo(t *testing.T) {
	// The repeats put characters across the borders of every buffer.
	const text, repeats = "é\n🙂", 3000
	for name, saved := range map[string]struct{ mark, text string }{
		"UTF-8":             {"", text},
		"UTF-8 with a mark": {"\xef\xbb\xbf", text},
		"UTF-16LE":          {"\xff\xfe", "\xe9\x00\n\x00\x3d\xd8\x42\xde"},
		"UTF-16BE":          {"\xfe\xff", "\x00\xe9\x00\n\xd8\x3d\xde\x42"},
	} {
		for _, n := range []int{0, 1, repeats} {
			got, err := read(t, saved.mark+strings.Repeat(saved.text, n))
			if got != strings.Repeat(text, n) || err != nil {
				t.Errorf("%s, %d times: got %.20q, %v", name, n, got, err)
			}
		}
	}
}

func TestWindows1252IsNamedWithItsLine(t *testing.T) {
	for content, want := range map[string]string{
		"caf\xe9":                              "saved.txt, line 1",
		"\xef\xbb\xbfa\r\n\x93b\x94\r\n":       "saved.txt, line 2",
		strings.Repeat("é\n", 9000) + "\x80 5": "saved.txt, line 9001",
	} {
		if _, err := read(t, content); !errors.Is(err, ErrEncoding) || !strings.Contains(err.Error(), want+":") {
			t.Errorf("%.20q: got the error %v, want %q", content, err, want)
		}
	}
}

package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// run returns what a command line that ends by itself prints, given this input.
func run(ctx context.Context, input string, args ...string) (string, error) {
	var out strings.Builder
	root := newRootCommand()
	root.SetIn(strings.NewReader(input))
	root.SetOut(&out)
	root.SetErr(io.Discard)
	root.SetArgs(rewriteArgs(root, args))
	err := root.ExecuteContext(ctx)
	return out.String(), err
}

func expectOutput(t *testing.T, args []string, parts ...string) {
	t.Helper()
	out, err := run(t.Context(), "", args...)
	if err != nil {
		out = "error: " + err.Error()
	}
	for _, part := range parts {
		if !strings.Contains(out, part) {
			t.Errorf("%q gives %q, want %q", args, out, part)
		}
	}
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

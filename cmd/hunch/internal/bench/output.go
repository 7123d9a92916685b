package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"hunch/cmd/hunch/internal/bench/result"
)

// Output is where a result goes. A file without a path is not written.
type Output struct {
	Stdout, Stderr io.Writer
	ProgressBar    bool

	JSON, Report, Plot string
	// Append keeps what the file of JSON holds, and adds the result as a line.
	Append bool
	// Trace is written by [Offline] alone.
	Trace string

	// Result is set once a benchmark has one, even if it was interrupted or requests failed.
	Result *result.Result
}

// Prepare finds a file that cannot be written before the benchmark has taken its time.
func (o *Output) Prepare() error {
	for _, path := range []string{o.Trace, o.JSON, o.Report, o.Plot} {
		if path == "" {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		_, missing := os.Lstat(path)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
		if err != nil {
			return err
		}
		if file.Close(); missing != nil {
			os.Remove(path)
		}
	}
	return nil
}

// Show prints a result and writes its files.
func (o *Output) Show(r result.Result) error {
	r.Print(o.Stdout)
	encode := func() ([]byte, error) { return o.encode(r) }
	return errors.Join(o.write(o.JSON, encode), o.write(o.Report, r.Report), o.write(o.Plot, r.Plot))
}

func (o *Output) encode(r result.Result) ([]byte, error) {
	line, err := r.Encode()
	if info, missing := os.Stat(o.JSON); err != nil || !o.Append || missing != nil || info.Size() == 0 {
		return line, err
	}
	earlier, err := os.ReadFile(o.JSON)
	return slices.Concat(bytes.TrimRight(earlier, "\r\n"), []byte("\n"), line), err
}

func (o *Output) write(path string, content func() ([]byte, error)) error {
	if path == "" {
		return nil
	}
	data, err := content()
	if err == nil {
		err = result.WriteFile(path, data)
	}
	if err == nil {
		fmt.Fprintln(o.Stderr, "Wrote", path)
	}
	return err
}

// finish shows a fresh result, and fails unless every request has succeeded.
func (o *Output) finish(ctx context.Context, r result.Result) error {
	r.Interrupted, o.Result = ctx.Err() != nil, &r
	var verdict error
	if failed, _ := r.Failures(); failed > 0 {
		verdict = fmt.Errorf("%d of the requests failed", failed)
	} else if r.Interrupted {
		verdict = errors.New("interrupted")
	}
	return cmp.Or(o.Show(r), verdict)
}

// progress counts requests. Its bar goes with stop.
func (o *Output) progress(total int) (ended, stop func()) {
	if !o.ProgressBar {
		return nil, func() {}
	}
	screen := mpb.New(mpb.WithOutput(o.Stderr), mpb.WithWidth(60))
	bar := screen.AddBar(int64(total), mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.CountersNoUnit("%d of %d requests ")),
		mpb.AppendDecorators(decor.Elapsed(decor.ET_STYLE_MMSS)))
	return bar.Increment, func() {
		bar.Abort(true)
		screen.Wait()
	}
}

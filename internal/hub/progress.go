package hub

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

const lineInterval = 10 * time.Second

// progress shows downloads. It is safe for concurrent use.
type progress interface {
	start(name string, have, total int64) meter
	note(line string)
	close()
}

// meter shows one download.
type meter interface {
	set(have int64)
	finish(ok bool)
}

func newProgress(out io.Writer) progress {
	if out == nil {
		out = io.Discard
	}
	if file, ok := out.(*os.File); ok && isatty.IsTerminal(file.Fd()) {
		return bars{mpb.New(mpb.WithOutput(out), mpb.WithWidth(40))}
	}
	return &lines{out: out}
}

// bars draws on a terminal.
type bars struct{ screen *mpb.Progress }

func (b bars) start(name string, have, total int64) meter {
	// A total given here would end the bar at the last byte, before the hash is known to be right.
	bar := b.screen.AddBar(0,
		mpb.PrependDecorators(decor.Name(name, decor.WCSyncSpaceR)),
		mpb.AppendDecorators(decor.Counters(decor.SizeB1000(0), "% .1f / % .1f", decor.WCSyncSpace)))
	bar.SetTotal(total, false)
	bar.SetCurrent(have)
	return barMeter{bar}
}

func (b bars) note(line string) { _, _ = fmt.Fprintln(b.screen, line) }
func (b bars) close()           { b.screen.Wait() }

type barMeter struct{ bar *mpb.Bar }

func (m barMeter) set(have int64) { m.bar.SetCurrent(have) }

func (m barMeter) finish(ok bool) {
	if ok {
		m.bar.SetTotal(-1, true)
	} else {
		m.bar.Abort(false)
	}
}

// lines writes to a log: a line when a file starts, and then one now and again.
type lines struct {
	mu  sync.Mutex
	out io.Writer
}

func (l *lines) start(name string, have, total int64) meter {
	m := &lineMeter{log: l, name: name, total: total}
	m.set(have)
	return m
}

func (l *lines) note(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = fmt.Fprintln(l.out, line)
}

func (l *lines) close() {}

type lineMeter struct {
	log   *lines
	name  string
	total int64
	shown time.Time
}

func (m *lineMeter) set(have int64) {
	if time.Since(m.shown) >= lineInterval {
		m.shown = time.Now()
		m.log.note(fmt.Sprintf("Downloading %s: %d%% of % .1f",
			m.name, 100*have/max(m.total, 1), decor.SizeB1000(m.total)))
	}
}

func (m *lineMeter) finish(ok bool) {
	if ok {
		m.log.note("Downloaded " + m.name)
	}
}

package main

import (
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/rs/zerolog"
	"github.com/spf13/pflag"
)

// logFlags choose what `hunch serve` logs.
type logFlags struct {
	level, accessLevel   logLevel
	noStats, noAccessLog bool
}

func (f *logFlags) add(set *pflag.FlagSet) {
	f.level, f.accessLevel = logLevel(zerolog.InfoLevel), logLevel(zerolog.InfoLevel)
	set.Var(&f.level, "log-level", "debug, info, warning or error")
	set.BoolVar(&f.noStats, "disable-log-stats", false, "log no periodic line of throughput")
	set.BoolVar(&f.noAccessLog, "disable-uvicorn-access-log", false, "log no line for each request")
	set.Var(&f.accessLevel, "uvicorn-log-level", "above info, log no line for each request")
}

func (f *logFlags) fill(s *settings) {
	s.logLevel, s.logStats = zerolog.Level(f.level), !f.noStats
	s.api.AccessLog = !f.noAccessLog && zerolog.Level(f.accessLevel) <= zerolog.InfoLevel
}

// logLevel has Python's names.
type logLevel zerolog.Level

func (l *logLevel) Type() string   { return "level" }
func (l *logLevel) String() string { return zerolog.Level(*l).String() }

func (l *logLevel) Set(name string) error {
	level, known := map[string]zerolog.Level{
		"trace": zerolog.TraceLevel, "debug": zerolog.DebugLevel, "info": zerolog.InfoLevel,
		"warning": zerolog.WarnLevel, "warn": zerolog.WarnLevel,
		"error": zerolog.ErrorLevel, "critical": zerolog.FatalLevel,
	}[strings.ToLower(name)]
	if !known {
		return errors.New("it must be debug, info, warning, error or critical")
	}
	*l = logLevel(level)
	return nil
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}

// newLogger writes lines and progress bars on a terminal. Elsewhere everything is JSON, progress included.
func newLogger(out io.Writer, level zerolog.Level) (logger zerolog.Logger, progress io.Writer) {
	logger = zerolog.New(out).Level(level).With().Timestamp().Logger()
	if isTerminal(out) {
		return logger.Output(zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly}), out
	}
	return logger, logger
}

package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"hunch/cmd/hunch/internal/site"
	"hunch/cmd/hunch/internal/tracing"
	"hunch/engine"
	"hunch/internal/metrics"
	"hunch/server"
)

const (
	statsInterval = 10 * time.Second
	// With site.FarewellTimeout, this stays under the 30 seconds that Kubernetes allows by default.
	defaultShutdownTimeout = 25 * time.Second
)

// settings are all that `hunch serve` was asked for.
type settings struct {
	engine          engine.Options
	api             server.Options
	address         string
	tls             *tls.Config // nil for plain HTTP
	shutdownTimeout time.Duration
	profilingPort   *uint16
	rootPath        string
	tracesEndpoint  string
	logLevel        zerolog.Level
	logStats        bool
	// notes are for the log.
	notes []string
}

func (s settings) logNotes(logger zerolog.Logger) {
	for _, note := range s.notes {
		logger.Info().Msg(note)
	}
}

// loggedEngine is for the commands that open an engine without serving it.
func (s settings) loggedEngine(log io.Writer) engine.Options {
	s.engine.Logger, s.engine.Progress = newLogger(log, s.logLevel)
	s.logNotes(s.engine.Logger)
	return s.engine
}

func newServeCommand(run func(ctx context.Context, s settings, log io.Writer) error) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve [MODEL]",
		Short: "Serve a model behind the OpenAI API",
		Example: `  hunch serve HuggingFaceTB/SmolLM2-360M-Instruct --speculative-model ngram
  hunch serve ~/models/target --speculative-model ~/models/draft --kv-cache-dtype fp8_e4m3
  hunch serve Qwen/Qwen3-0.6B --tool-call-parser hermes --reasoning-parser qwen3
  hunch serve --config hunch.yaml --host 0.0.0.0 --api-key "$KEY"`,
	}
	plan := planFlags{set: cmd.Flags()}
	flags := addServeFlags(cmd, plan.add)
	markListsGreedy(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := flags.settings(args)
		if err != nil {
			return err
		}
		if plan.dryRun || plan.gpuMemory != 0 {
			return plan.run(cmd.Context(), s.loggedEngine(cmd.ErrOrStderr()), cmd.OutOrStdout())
		}
		return run(cmd.Context(), s, cmd.ErrOrStderr())
	}
	return cmd
}

// serve returns nil when ctx ends, and the cause if the engine or the listener fails first.
func serve(ctx context.Context, s settings, out io.Writer) error {
	logger, progress := newLogger(out, s.logLevel)
	s.engine.Logger, s.engine.Progress, s.api.Logger = logger, progress, logger
	s.logNotes(logger)
	spans, flush, err := tracing.Start(ctx, s.tracesEndpoint, logger)
	if err != nil {
		return err
	}
	defer flush()
	s.api.TracerProvider = spans
	// Before the engine opens, so that a port in use does not cost a download and a load to find out.
	web, err := site.Listen(site.Options{
		Address: s.address, RootPath: s.rootPath, TLS: s.tls, HeaderTimeout: s.api.ClientTimeout, Logger: logger,
	})
	if err != nil {
		return err
	}
	defer web.Close()
	if !web.Loopback && len(s.api.APIKeys) == 0 {
		logger.Warn().Msg("anyone who can reach this address can use the model: to prevent that, set --api-key")
	}
	if s.profilingPort != nil {
		profiles, err := site.ServeProfiles(*s.profilingPort, logger)
		if err != nil {
			return err
		}
		defer profiles.Close()
	}

	logger.Info().Str("model", s.engine.Model).Str("url", web.URL).Msg("starting")
	e, err := engine.Open(ctx, s.engine)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	web.Open(server.New(e, s.api))
	logger.Info().Str("url", web.URL).Msg("serving")
	if s.logStats {
		statsCtx, stopStats := context.WithCancel(ctx)
		defer stopStats()
		go metrics.Log(statsCtx, e, logger, statsInterval)
	}

	select {
	case <-ctx.Done():
		drained := web.Drain()
		logger.Info().Stringer("timeout", s.shutdownTimeout).Msg("shutting down once open requests have finished")
		select {
		case <-drained:
		case <-e.Done():
		case <-time.After(s.shutdownTimeout):
			logger.Warn().Msg("--shutdown-timeout has passed; the open requests end with an error")
		}
	case <-e.Done():
	case err = <-web.Failed():
	}
	if failure := e.Err(); failure != nil {
		err = fmt.Errorf("the engine failed: %w", failure)
	}
	return cmp.Or(err, e.Close()) // The first failure is the one to report.
}

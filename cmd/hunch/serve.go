package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"hunch/engine"
	"hunch/internal/metrics"
	"hunch/server"
)

const (
	statsInterval = 10 * time.Second
	headerTimeout = 30 * time.Second
	idleTimeout   = 10 * time.Minute
	// farewellTimeout is how long clients get, once the engine has stopped, to take the error that says so.
	farewellTimeout = 2 * time.Second
)

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve [MODEL]",
		Short: "Serve a model behind the OpenAI API",
		Example: `  hunch serve HuggingFaceTB/SmolLM2-360M-Instruct --speculative-model ngram
  hunch serve ~/models/target --speculative-model ~/models/draft --kv-cache-dtype fp8_e4m3`,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	host := flags.String("host", "127.0.0.1", "address to listen on")
	port := flags.Uint16("port", 8000, "port to listen on; 0 picks a free one")
	names := flags.StringSlice("served-model-name", nil, "the model's names in the API (default: as it was given)")
	engineFlags := addEngineFlags(flags)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := engineFlags.options(args)
		if err != nil {
			return err
		}
		options.Logger, options.Progress = newLogger(cmd.ErrOrStderr())
		// Before the engine opens, so that a port in use does not cost a download and a load to find out.
		listener, err := net.Listen("tcp", net.JoinHostPort(*host, strconv.Itoa(int(*port))))
		if err != nil {
			return fmt.Errorf("%w: choose another --port or --host", err)
		}
		return serve(cmd.Context(), listener, options, server.Options{ModelNames: *names, Logger: options.Logger})
	}
	return cmd
}

// newLogger writes lines and progress bars on a terminal. Elsewhere everything is JSON, progress included.
func newLogger(out io.Writer) (logger zerolog.Logger, progress io.Writer) {
	logger = zerolog.New(out).Level(zerolog.InfoLevel).With().Timestamp().Logger()
	if file, ok := out.(*os.File); ok && isatty.IsTerminal(file.Fd()) {
		return logger.Output(zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly}), out
	}
	return logger, logger
}

// serve returns nil when ctx ends, and the cause if the engine or the listener fails first.
func serve(ctx context.Context, listener net.Listener, options engine.Options, apiOptions server.Options) error {
	logger, url := options.Logger, "http://"+listener.Addr().String()
	var api loadingGate
	web := &http.Server{
		Handler:           &api,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          log.New(logger, "", 0),
	}
	listenerFailed := make(chan error, 1)
	go func() { listenerFailed <- web.Serve(listener) }()
	defer shutDown(web)

	logger.Info().Str("model", options.Model).Str("url", url).Msg("starting")
	e, err := engine.Open(ctx, options)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	api.open(server.New(e, apiOptions))
	logger.Info().Str("url", url).Msg("serving")

	statsCtx, stopStats := context.WithCancel(ctx)
	defer stopStats()
	go metrics.Log(statsCtx, e, logger, statsInterval)

	select {
	case <-ctx.Done():
		logger.Info().Msg("shutting down")
		return e.Close()
	case <-e.Done():
		err = fmt.Errorf("the engine failed: %w", e.Err())
	case err = <-listenerFailed:
	}
	_ = e.Close() // The first failure is the one to report.
	return err
}

func shutDown(web *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	if web.Shutdown(ctx) != nil {
		web.Close()
	}
}

const loadingReply = `{"error":{"message":"the model is loading","type":"ServiceUnavailableError","param":null,` +
	`"code":503}}`

// loadingGate answers 503 until it is opened, so that probes get a reply while the model downloads and loads.
type loadingGate struct{ api atomic.Pointer[http.Handler] }

func (g *loadingGate) open(api http.Handler) { g.api.Store(&api) }

func (g *loadingGate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if api := g.api.Load(); api != nil {
		(*api).ServeHTTP(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Retry-After", "5")
	w.Header().Set("Connection", "close") // so that an unsent body is not waited for
	w.WriteHeader(http.StatusServiceUnavailable)
	fmt.Fprintln(w, loadingReply)
}

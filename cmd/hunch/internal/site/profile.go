package site

import (
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"

	"github.com/rs/zerolog"
)

// ServeProfiles has a listener of its own, always on loopback: it asks for no key, and a profile slows the server.
func ServeProfiles(port uint16, logger zerolog.Logger) (*http.Server, error) {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, fmt.Errorf("%w: choose another --profiling-port", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/debug/pprof/", pprof.Index)
	routes.HandleFunc("/debug/pprof/profile", pprof.Profile)
	routes.HandleFunc("/debug/pprof/trace", pprof.Trace)
	web := &http.Server{Handler: routes}
	go func() { _ = web.Serve(listener) }() // Serving goes on without profiles.
	logger.Info().Str("url", "http://"+listener.Addr().String()+"/debug/pprof/").Msg("profiling")
	return web, nil
}

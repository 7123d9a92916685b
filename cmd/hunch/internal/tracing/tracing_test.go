package tracing_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	collect "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"hunch/cmd/hunch/internal/tracing"
)

const protocol = "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"

// collector notes the service and the name of each span that it is sent.
type collector struct {
	collect.UnimplementedTraceServiceServer
	spans chan string
}

func (c collector) Export(
	_ context.Context, request *collect.ExportTraceServiceRequest,
) (*collect.ExportTraceServiceResponse, error) {
	for _, batch := range request.GetResourceSpans() {
		for _, a := range batch.GetResource().GetAttributes() {
			if a.GetKey() == "service.name" {
				c.spans <- a.GetValue().GetStringValue() + " " + batch.GetScopeSpans()[0].GetSpans()[0].GetName()
			}
		}
	}
	return &collect.ExportTraceServiceResponse{}, nil
}

func (c collector) overGRPC(t *testing.T) (address string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	collect.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func (c collector) overHTTP(t *testing.T, path string) (address string) {
	t.Helper()
	routes := http.NewServeMux()
	routes.HandleFunc("POST "+path, func(_ http.ResponseWriter, r *http.Request) {
		var request collect.ExportTraceServiceRequest
		if body, err := io.ReadAll(r.Body); err == nil && proto.Unmarshal(body, &request) == nil {
			_, _ = c.Export(r.Context(), &request)
		}
	})
	web := httptest.NewServer(routes)
	t.Cleanup(web.Close)
	return web.Listener.Addr().String()
}

// sendSpan returns what was logged.
func sendSpan(t *testing.T, endpoint string) string {
	t.Helper()
	var log strings.Builder
	ctx, cancel := context.WithCancel(t.Context())
	provider, flush, err := tracing.Start(ctx, endpoint, zerolog.New(zerolog.SyncWriter(&log)))
	cancel() // as a signal does, before the last requests end
	if err != nil {
		t.Fatal(err)
	}
	_, span := provider.Tracer("test").Start(t.Context(), "last")
	span.End()
	flush()
	return log.String()
}

func TestSpansReachTheCollector(t *testing.T) {
	c := collector{spans: make(chan string, 1)}
	rpc := c.overGRPC(t)
	for _, row := range []struct{ protocol, endpoint, service, want string }{
		{"", rpc, "", "hunch last"},
		{"", "grpc://" + rpc, "llm", "llm last"},
		{"grpc", "http://" + rpc, "", "hunch last"},
		{"http/protobuf", "http://" + c.overHTTP(t, "/own/path") + "/own/path", "", "hunch last"},
		{"http/protobuf", c.overHTTP(t, "/v1/traces"), "", "hunch last"},
	} {
		t.Setenv(protocol, row.protocol)
		t.Setenv("OTEL_SERVICE_NAME", row.service)
		if log := sendSpan(t, row.endpoint); len(c.spans) != 1 || <-c.spans != row.want || log != "" {
			t.Errorf("%+v was not sent so: %s", row, log)
		}
	}
}

func TestACollectorThatRefusesIsLogged(t *testing.T) {
	t.Setenv(protocol, "http/protobuf")
	if log := sendSpan(t, collector{}.overHTTP(t, "/elsewhere")); !strings.Contains(log, "404") {
		t.Errorf("the log has %q", log)
	}
}

func TestSettings(t *testing.T) {
	if provider, _, err := tracing.Start(t.Context(), "", zerolog.Nop()); provider != nil || err != nil {
		t.Errorf("with no endpoint: %v, %v", provider, err)
	}
	for _, row := range []struct{ protocol, endpoint, want string }{
		{"", "ftp://127.0.0.1:1", "--otlp-traces-endpoint"},
		{"", "http://", "--otlp-traces-endpoint"},
		{"", "127.0.0.1:port", "--otlp-traces-endpoint"},
		{"http/json", "127.0.0.1:1", protocol},
	} {
		t.Setenv(protocol, row.protocol)
		_, _, err := tracing.Start(t.Context(), row.endpoint, zerolog.Nop())
		if err == nil || !strings.Contains(err.Error(), row.want) {
			t.Errorf("%+v: %v", row, err)
		}
	}
}

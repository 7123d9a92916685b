// Package tracing sends the spans of `hunch serve` to an OpenTelemetry collector.
package tracing

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// flushTimeout is how long a collector that is down can hold up the end of the process.
const flushTimeout = 5 * time.Second

// Start returns a provider whose spans go to endpoint in the background, and a function that sends the last of them.
// With no endpoint the provider is nil. The collector need not be up; failures to reach it go to logger.
func Start(ctx context.Context, endpoint string, logger zerolog.Logger) (trace.TracerProvider, func(), error) {
	if endpoint == "" {
		return nil, func() {}, nil
	}
	report := func(err error) { logger.Warn().Err(err).Msg("spans were not sent to --otlp-traces-endpoint") }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(report))
	exporter, err := newExporter(ctx, endpoint)
	if err != nil {
		return nil, nil, err
	}
	// The later wins, so OTEL_SERVICE_NAME can rename the service.
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "hunch")), resource.WithTelemetrySDK(),
		resource.WithFromEnv())
	if err != nil {
		return nil, nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES must be KEY=VALUE pairs with commas between: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(service))
	return provider, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			report(err)
		}
	}, nil
}

// newExporter reads the endpoint and the protocol as vLLM does: gRPC unless the environment says otherwise, and TLS
// only for https.
func newExporter(ctx context.Context, endpoint string) (*otlptrace.Exporter, error) {
	written := endpoint
	if !strings.Contains(endpoint, "://") {
		endpoint = "http://" + endpoint
	}
	address, err := url.Parse(endpoint)
	if err != nil || address.Host == "" || !slices.Contains([]string{"grpc", "http", "https"}, address.Scheme) {
		return nil, fmt.Errorf("--otlp-traces-endpoint is %q: give HOST:PORT, or a grpc, http or https URL", written)
	}
	if address.Scheme == "grpc" {
		address.Scheme = "http" // The exporters use TLS under any other.
	}
	const ofTraces, ofAll = "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"
	switch protocol := cmp.Or(os.Getenv(ofTraces), os.Getenv(ofAll), "grpc"); protocol {
	case "grpc":
		return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(address.String()))
	case "http/protobuf":
		if strings.Trim(address.Path, "/") == "" {
			address.Path = "/v1/traces"
		}
		return otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(address.String()))
	default:
		return nil, fmt.Errorf("the OTLP protocol %q is not supported: set %s to grpc or http/protobuf",
			protocol, ofTraces)
	}
}

package metrics

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Exchange is one HTTP request that has been answered.
type Exchange struct {
	// Route is a name from a fixed set, never a path that the client chose.
	Route, Method string
	Status        int
	Took          time.Duration
	// Received and Sent are the sizes of the bodies.
	Received, Sent int64
}

// countedMethods bounds the label: a client can make up any other.
var countedMethods = []string{
	http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
	http.MethodOptions,
}

// exchanges has the names, labels and buckets that vLLM takes from its web framework. promhttp's middleware cannot
// spell those labels.
type exchanges struct {
	total          *prometheus.CounterVec
	received, sent *prometheus.SummaryVec
	coarse         *prometheus.HistogramVec
	fine           prometheus.Histogram
}

func newExchanges(registry prometheus.Registerer) exchanges {
	add := promauto.With(registry)
	size := func(name, help string) *prometheus.SummaryVec {
		return add.NewSummaryVec(prometheus.SummaryOpts{Name: name, Help: help}, []string{"handler"})
	}
	return exchanges{
		total: add.NewCounterVec(prometheus.CounterOpts{
			Name: "http_requests_total", Help: "HTTP requests that were answered or refused.",
		}, []string{"handler", "method", "status", "code"}),
		received: size("http_request_size_bytes", "The bodies of requests, as declared."),
		sent:     size("http_response_size_bytes", "The bodies of replies."),
		coarse: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "http_request_duration_seconds", Help: "From arrival to the reply's end, by route.",
			Buckets: []float64{.1, .5, 1},
		}, []string{"handler", "method"}),
		fine: add.NewHistogram(prometheus.HistogramOpts{
			Name: "http_request_duration_highr_seconds", Help: "From arrival to the reply's end, in finer buckets.",
			Buckets: []float64{
				.01, .025, .05, .075, .1, .25, .5, .75, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 7.5, 10, 30, 60,
			},
		}),
	}
}

// Count adds an exchange to the HTTP series.
func (m *Metrics) Count(e Exchange) {
	if !slices.Contains(countedMethods, e.Method) {
		e.Method = "other"
	}
	code := strconv.Itoa(e.Status)
	m.exchanges.total.WithLabelValues(e.Route, e.Method, code[:1]+"xx", code).Inc()
	m.exchanges.received.WithLabelValues(e.Route).Observe(float64(e.Received))
	m.exchanges.sent.WithLabelValues(e.Route).Observe(float64(e.Sent))
	m.exchanges.coarse.WithLabelValues(e.Route, e.Method).Observe(e.Took.Seconds())
	m.exchanges.fine.Observe(e.Took.Seconds())
}

package metrics_test

import (
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"hunch/engine"
	"hunch/internal/metrics"
)

func everySeries(t *testing.T) string {
	t.Helper()
	m := newMetrics(engine.Info{MaxModelLen: 8, SyntheticAcceptance: new(0.5)}, busy)
	m.Count(metrics.Exchange{Route: "/version", Method: http.MethodGet, Status: http.StatusOK})
	_, text := scrape(t, m, false)
	return text
}

func TestDocsListEverySeries(t *testing.T) {
	page, err := os.ReadFile("../../docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	find := func(pattern, text string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, match[1]+" "+match[2])
		}
		return slices.Sorted(slices.Values(found))
	}
	served := find(`(?m)^# TYPE ((?:vllm:|hunch_|http_)\w+) (\w+)`, everySeries(t))
	listed := find("(?m)^\\| `((?:vllm:|hunch_|http_)\\w+)[^`]*` \\| (\\w+) ", string(page))
	if len(served) == 0 || !slices.Equal(served, listed) {
		t.Errorf("served:\n%s\nin docs/metrics.md:\n%s", strings.Join(served, "\n"), strings.Join(listed, "\n"))
	}
}

// These are the checks of `promtool check metrics`. It objects to colons, which vLLM's names have.
func TestSeriesPassTheLinter(t *testing.T) {
	problems, err := promlint.New(strings.NewReader(everySeries(t))).Lint()
	if err != nil {
		t.Fatal(err)
	}
	for _, problem := range problems {
		if !strings.Contains(problem.Text, "':'") {
			t.Errorf("%s: %s", problem.Metric, problem.Text)
		}
	}
}

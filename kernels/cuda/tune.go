package cuda

import (
	"os"
	"strconv"
	"strings"
)

var tuning = parseTuning(os.Getenv("TUNE"))

func parseTuning(s string) map[string]int {
	m := map[string]int{}
	for _, f := range strings.Split(s, ",") {
		if k, v, ok := strings.Cut(f, "="); ok {
			m[k], _ = strconv.Atoi(v)
		}
	}
	return m
}

func tune(name string, def int) int {
	if v, ok := tuning[name]; ok {
		return v
	}
	return def
}

var traceAt uint64
var traced []string

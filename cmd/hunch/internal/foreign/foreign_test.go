package foreign

import (
	"slices"
	"strings"
	"testing"
)

func TestTablesAreWellFormed(t *testing.T) {
	for _, table := range []Table{Serve, Bench} {
		seen := map[string]bool{}
		for _, r := range table {
			wellFormed := map[string]bool{
				"switch":  slices.Equal(r.values, []string{"*"}) || slices.Equal(r.values, []string{"false"}),
				"boolean": slices.Equal(r.values, []string{"*"}),
				// Only a list's last word is kept, so its words cannot be told apart.
				"list":  slices.Equal(r.values, []string{"*"}) || len(r.values) == 0,
				"value": true, "json": true,
				"key":   strings.Contains(r.name, "."),
				"alias": len(r.values) == 1,
			}[r.kind]
			if !wellFormed || seen[r.name] || r.reason == "" || !strings.HasPrefix(r.name, "-") {
				t.Errorf("%+v is malformed, or given twice", r)
			}
			seen[r.name] = true
		}
	}
}

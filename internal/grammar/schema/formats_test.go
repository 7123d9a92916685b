package schema

import (
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestFormats(t *testing.T) {
	long := strings.Repeat("a", 63)
	texts := map[string]struct{ valid, invalid string }{
		"date":      {`2024-02-29 | 0001-01-01`, `2023-02-29 | 2024-04-31 | 2024-1-1`},
		"time":      {`23:59:59Z | 00:00:00.123+05:30`, `24:00:00Z | 12:00:00 | 12:00:60Z`},
		"date-time": {`2024-01-31T10:00:00Z`, `2024-01-31T10:00:00 | 2024-01-31 10:00:00Z`},
		"duration":  {`P1Y2M3DT4H5M6S | PT20M | P2W`, `P | PT | P1D2Y | P1Y2W`},
		"period":    {`2024-01-31T10:00:00Z/P1D`, `P1D/P1D`},
		"email":     {`a.b+c@d-e.example | ` + long + `a@b`, `a | a..b@c | a@-b | ` + long + `aa@b`},
		"idn-email": {`a@b.example`, ``},
		"hostname": {
			`a | ab | a-b | abcd | a--b.ab-c.abc-d | ` + long,
			`a- | a_b | a..b | ` + long + `a | ` + strings.Repeat(long+".", 4) + "a",
		},
		"idn-hostname":          {`a.example`, ``},
		"ipv4":                  {`0.10.199.255`, `1.2.3 | 1.2.3.256 | 01.2.3.4`},
		"ipv6":                  {`:: | 1::8 | 1:2:3:4:5:6:7:8 | ::ffff:1.2.3.4`, `1::2::3 | 1:2:3:4:5:6:7 | 12345::`},
		"uuid":                  {`123e4567-E89B-12d3-a456-426614174000`, `123e4567e89b12d3a456426614174000`},
		"uri":                   {`https://u@[::1]:80/a%20b?c=d#e | urn:a:b | file:///a`, `/a | http://a b`},
		"iri":                   {`https://a.example/é`, `é`},
		"uri-reference":         {`../a?b | #c | //a/b | a:b`, `a\\b | :a`},
		"iri-reference":         {`é/a`, `a\\b`},
		"uri-template":          {`https://a.example/{b}/c{;d,e*} | {a}/b`, `/a/{b`},
		"json-pointer":          {`/a~0/1 | /`, `a | /~`},
		"relative-json-pointer": {`0# | 12/a`, `/a | 01`},
		"regex":                 {`^[a-z_]{3,16}(?:a|\\d+)*$`, `(a | [a | a{2,1}`},
		"semver":                {`1.0.0-rc.1+a`, `1.0 | 01.0.0 | 1.0.0-01`},
	}
	inQuotes := func(texts string) string {
		if texts == "" {
			return ""
		}
		return `"` + strings.ReplaceAll(texts, " | ", `" | "`) + `"`
	}
	var examples []example
	for name := range formats {
		if texts[name].valid == "" {
			t.Errorf("%s has no examples", name)
		}
		schema := `{"type":"string","format":"` + name + `"}`
		examples = append(examples, example{schema, inQuotes(texts[name].valid), inQuotes(texts[name].invalid), ``})
	}
	checkExamples(t, examples)
}

func TestDatesAreThoseOfTheCalendar(t *testing.T) {
	rule, _ := mustCompile(t, `{"format":"date"}`)
	check := func(year, month, day int) {
		date := fmt.Sprintf("%04d-%02d-%02d", year, month, day)
		_, err := time.Parse(time.DateOnly, date)
		if accepted, _ := rule.Accepts(`"` + date + `"`); accepted != (err == nil) {
			t.Errorf("%s: accepted %v", date, accepted)
		}
	}
	for year := 1; year <= 2400; year++ {
		check(year, 2, 29)
	}
	for day := range 14 * 33 {
		check(2023, day/33, day%33)
	}
}

func TestNumbersAreThoseOfTheBounds(t *testing.T) {
	number := rapid.StringMatching(`-?(0|[1-9][019]{0,2})(\.[0159]{1,3})?`)
	keyword := rapid.SampledFrom([]string{"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
	rapid.Check(t, func(t *rapid.T) {
		kind := rapid.SampledFrom([]string{"integer", "number"}).Draw(t, "type")
		schema, texts := `{"type":["null","`+kind+`"]`, rapid.SliceOfN(number, 30, 30).Draw(t, "texts")
		for _, name := range rapid.SliceOfNDistinct(keyword, 1, 3, rapid.ID).Draw(t, "keywords") {
			n := number.Draw(t, name)
			if name == "multipleOf" {
				n = rapid.SampledFrom([]string{"0.01", "0.15", "1", "7", "50"}).Draw(t, "step")
			}
			schema += `,"` + name + `":` + n
			for _, offset := range []int64{-10_000, -1, 0, 1, 10_000} {
				texts = append(texts, decimal(new(big.Rat).Add(parseDecimal(n), big.NewRat(offset, 10_000))))
			}
		}
		rule, judge := mustCompile(t, schema+"}")
		for _, text := range texts {
			want := judge.check(text) == nil && (kind == "number" || !strings.Contains(text, "."))
			if accepted, err := rule.Accepts(text); err != nil || accepted != want && !isNegativeZero(text, want) {
				t.Fatalf("%s}: %s: accepted %v, error %v", schema, text, accepted, err)
			}
		}
	})
}

// isNegativeZero is true of a valid text that may be left out.
func isNegativeZero(text string, valid bool) bool {
	return valid && text[0] == '-' && parseDecimal(text).Sign() == 0
}

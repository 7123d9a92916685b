package chat

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

func toString(c call) (jinja.Value, error) {
	text, err := str(c.subject())
	return jinja.NewString(text), err
}

func mapText(change func(string) string) function {
	return func(c call) (jinja.Value, error) {
		text, err := str(c.subject())
		return jinja.NewString(change(text)), err
	}
}

func upper(text string) string { return cases.Upper(language.Und).String(text) }
func lower(text string) string { return cases.Lower(language.Und).String(text) }

func capitalize(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return cases.Title(language.Und).String(text[:size]) + lower(text[size:])
}

var (
	// The filter title and Python's method have different ideas of a word.
	wordOfFilter = regexp.MustCompile(`[^-\s\pZ({\[<]+`)
	wordOfMethod = regexp.MustCompile(`[\p{Lu}\p{Ll}\p{Lt}]+`)
	lineBreak    = regexp.MustCompile(`\r\n|[\n-\r\x1c-\x1e\x{85}\x{2028}\x{2029}]`)
	htmlEscaper  = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&#34;", "'", "&#39;")
)

func titleOfFilter(text string) string { return wordOfFilter.ReplaceAllStringFunc(text, capitalize) }
func titleOfMethod(text string) string { return wordOfMethod.ReplaceAllStringFunc(text, capitalize) }

var bothEnds, leftEnd, rightEnd = strings.TrimFunc, strings.TrimLeftFunc, strings.TrimRightFunc

func strip(trim func(string, func(rune) bool) string) function {
	return func(c call) (jinja.Value, error) {
		unwanted := isSpace
		if chars := c.arg(1, "chars"); chars.IsString() {
			unwanted = func(r rune) bool { return strings.ContainsRune(chars.AsString(), r) }
		}
		text, err := str(c.subject())
		return jinja.NewString(trim(text, unwanted)), err
	}
}

func split(c call) (jinja.Value, error) {
	if !c.subject().IsString() {
		return jinja.Value{}, errNotString
	}
	text, limit := c.subject().AsString(), -1
	if cuts := c.arg(2, "maxsplit"); cuts.IsInt() && cuts.AsInt() >= 0 {
		limit = int(min(cuts.AsInt(), int64(len(text)))) + 1
	}
	if separator := c.arg(1, "sep"); separator.IsString() {
		return listOf(strings.SplitN(text, separator.AsString(), limit)), nil
	}
	var words []string
	for text = strings.TrimLeftFunc(text, isSpace); text != ""; text = strings.TrimLeftFunc(text, isSpace) {
		end := strings.IndexFunc(text, isSpace)
		if end < 0 || len(words)+1 == limit {
			end = len(text)
		}
		words, text = append(words, text[:end]), text[end:]
	}
	return listOf(words), nil
}

func splitLines(c call) (jinja.Value, error) {
	if !c.subject().IsString() || c.arg(1, "keepends").IsTruthy() {
		return jinja.Value{}, errors.New("expected a string, and no arguments")
	}
	lines := lineBreak.Split(c.subject().AsString(), -1)
	if last := len(lines) - 1; lines[last] == "" {
		lines = lines[:last]
	}
	return listOf(lines), nil
}

var startsWith, endsWith = hasAffix(strings.HasPrefix), hasAffix(strings.HasSuffix)

func hasAffix(has func(text, affix string) bool) function {
	return func(c call) (jinja.Value, error) {
		affixes, ok := stringsOf(c.arg(1, ""))
		if !ok || !c.subject().IsString() || len(c.args) != 2 {
			return jinja.Value{}, errors.New("expected a string, and one string or tuple of strings to look for")
		}
		found := slices.ContainsFunc(affixes, func(affix string) bool { return has(c.subject().AsString(), affix) })
		return jinja.NewBool(found), nil
	}
}

var find, findLast = position(strings.Index), position(strings.LastIndex)

// position counts characters, as slices do. The engine's find counts bytes.
func position(index func(text, part string) int) function {
	return func(c call) (jinja.Value, error) {
		texts, ok := stringsOf(jinja.NewList(c.args))
		if !ok || len(texts) != 2 {
			return jinja.Value{}, errors.New("expected a string, and one string to look for")
		}
		at := index(texts[0], texts[1])
		if at > 0 {
			at = utf8.RuneCountInString(texts[0][:at])
		}
		return jinja.NewInt(int64(at)), nil
	}
}

func replace(c call) (jinja.Value, error) {
	texts, err := strs([]jinja.Value{c.subject(), c.arg(1, "old"), c.arg(2, "new")})
	if err != nil {
		return jinja.Value{}, err
	}
	count := -1
	if given := c.arg(3, "count"); given.IsInt() {
		count = int(given.AsInt())
	}
	return jinja.NewString(strings.Replace(texts[0], texts[1], texts[2], count)), nil
}

func indent(c call) (jinja.Value, error) {
	text, err := str(c.subject())
	padding := c.argOr(1, "width", jinja.NewInt(4))
	if err == nil && !padding.IsString() {
		padding, err = times(call{args: []jinja.Value{jinja.NewString(" "), jinja.NewInt(integer(padding))}})
	}
	if err != nil {
		return jinja.Value{}, err
	}
	lines := lineBreak.Split(text, -1)
	if len(lines)*len(padding.AsString()) > spareText {
		return jinja.Value{}, errTooLong
	}
	first, blank := c.arg(2, "first").IsTruthy(), c.arg(3, "blank").IsTruthy()
	for i, line := range lines {
		if i == 0 && first || i > 0 && (blank || line != "") {
			lines[i] = padding.AsString() + line
		}
	}
	return jinja.NewString(strings.Join(lines, "\n")), nil
}

func listOf(texts []string) jinja.Value {
	items := make([]jinja.Value, len(texts))
	for i, text := range texts {
		items[i] = jinja.NewString(text)
	}
	return jinja.NewList(items)
}

// stringsOf reads a string or a list of strings.
func stringsOf(value jinja.Value) (texts []string, ok bool) {
	items := []jinja.Value{value}
	if value.IsList() {
		items = value.AsList().Items
	}
	for _, item := range items {
		if !item.IsString() {
			return nil, false
		}
		texts = append(texts, item.AsString())
	}
	return texts, true
}

package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// flatten maps the path of everything in a JSON value to what stands there. index spells a place in a list.
func flatten(t *testing.T, text []byte, index func(int) string) map[string]any {
	t.Helper()
	var root any
	check(t, json.Unmarshal(text, &root))
	all := map[string]any{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		all[path] = value
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				walk(path+"/"+key, child)
			}
		case []any:
			for i, child := range value {
				walk(path+index(i), child)
			}
		}
	}
	walk("", root)
	return all
}

// expectKeys requires every key of old, with the same type unless it was null. The elements of a list count as one.
func expectKeys(t *testing.T, what string, got, old []byte) {
	t.Helper()
	anyIndex := func(int) string { return "[]" }
	now := flatten(t, got, anyIndex)
	for path, was := range flatten(t, old, anyIndex) {
		if strings.HasPrefix(path, "/failures/") {
			continue // Those keys are error messages.
		}
		is, found := now[path]
		if !found {
			t.Errorf("%s lacks %s", what, path)
		} else if was != nil && is != nil && fmt.Sprintf("%T", is) != fmt.Sprintf("%T", was) {
			t.Errorf("%s has %#v at %s, where it had %#v", what, is, path, was)
		}
	}
}

// expectValues requires every number, text and boolean of old in its place. Objects may gain keys.
func expectValues(t *testing.T, what string, got, old []byte) {
	t.Helper()
	exactIndex := func(i int) string { return fmt.Sprint("/", i) }
	now := flatten(t, got, exactIndex)
	for path, was := range flatten(t, old, exactIndex) {
		switch was.(type) {
		case map[string]any, []any: // What they hold has a path of its own.
		default:
			expect(t, what+path, now[path], was)
		}
	}
}

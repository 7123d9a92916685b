package wire

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

// awkward texts have what could be mistaken for a part of the JSON around them.
var awkward = rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("\"\\[]{},: \n<é\u2028"))))

func anyValue(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Float64Range(-1e300, 1e300).AsAny(), awkward.AsAny(),
	}
	if depth > 0 {
		inner := anyValue(depth - 1)
		kinds = append(kinds, rapid.SliceOfN(inner, 0, 4).AsAny(), rapid.MapOfN(awkward, inner, 0, 4).AsAny())
	}
	return rapid.OneOf(kinds...)
}

// walk decodes a value through its own methods, and counts the values in it.
func walk(t *rapid.T, v Value) (decoded any, values int) {
	list, object := []any{}, map[string]any{}
	switch {
	case v.IsList():
		for element := range v.Elements() {
			inner, count := walk(t, element)
			list, values = append(list, inner), values+count
		}
		decoded = list
	case v.IsObject():
		for name, member := range v.Members() {
			inner, count := walk(t, member)
			object[name], values = inner, values+count
		}
		decoded = object
	default:
		if err := json.Unmarshal(v, &decoded); err != nil {
			t.Fatalf("%q is no value: %v", v, err)
		}
	}
	if v.Len() != len(list)+len(object) {
		t.Fatalf("%s has the length %d", v, v.Len())
	}
	return decoded, values + 1
}

func TestValuesReadAsEncodingJSONDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := marshal(anyValue(3).Draw(t, "value"))
		if rapid.Bool().Draw(t, "spaced") {
			var spaced bytes.Buffer
			_ = json.Indent(&spaced, data, "\r", " \t") // It is valid.
			data = spaced.Bytes()
		}
		var want any
		if err := json.Unmarshal(data, &want); err != nil {
			t.Fatal(err)
		}
		got, values := walk(t, data)
		if size := Value(data).size(math.MaxInt); !reflect.DeepEqual(got, want) || size != values {
			t.Fatalf("got %#v of size %d, want %#v of size %d", got, size, want, values)
		}
	})
}

func TestEmptyListsAndObjectsWithSpaceInside(t *testing.T) {
	v := Value("[[ ],{\n}]")
	if size, length := v.size(math.MaxInt), Value("[ ]").Len(); size != 3 || length != 0 {
		t.Errorf("got the size %d and the length %d, want 3 and 0", size, length)
	}
}

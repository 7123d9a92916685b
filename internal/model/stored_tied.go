package model

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"hunch/internal/checkpoint"
)

// errUntied says that the files have weights of their own for a module that the configuration ties to another.
var errUntied = errors.New("they are not tied")

// settleAlias allows a tied module to be stored under either of its names, or under both.
func (r *storedReader) settleAlias(v inventory, alias string) error {
	module := v.aliases[alias]
	for _, packing := range []Packing{AWQ, Compressed} {
		if t, packed := r.find(alias + packing.names().weights); packed {
			return fmt.Errorf("%s: %s is packed and %s is not, so %w", t.Path(), alias, module, errUntied)
		}
	}
	for _, suffix := range []string{".weight", ".bias"} {
		duplicate, stored := r.find(alias + suffix)
		if !stored {
			continue
		}
		original, ok := r.find(module + suffix)
		if !ok {
			v.rename(module, alias, suffix)
			continue
		}
		if !sameValues(duplicate, original) {
			return fmt.Errorf("%s: tensor %s differs from %s, so %w: set %s to false in config.json to use both",
				duplicate.Path(), duplicate.Name, original.Name, errUntied, v.tiedBy)
		}
		r.expected[duplicate.Name] = true
	}
	return nil
}

// rename has one tensor of a module read from another module.
func (v inventory) rename(module, to, suffix string) {
	for _, m := range v.matrices {
		if m.parts[0].module == module && suffix == ".weight" {
			m.parts[0].module = to
		}
	}
	for _, vector := range v.vectors {
		if vector.parts[0].tensor == module+suffix {
			vector.parts[0].tensor = to + suffix
		}
	}
}

// sameValues compares numbers, which a file may hold twice in different types.
func sameValues(a, b checkpoint.Tensor) bool {
	defer a.Release()
	defer b.Release()
	typeA, isFloatA := floatTypes[a.Type]
	typeB, isFloatB := floatTypes[b.Type]
	if a.Type == b.Type || !isFloatA || !isFloatB || !slices.Equal(a.Shape, b.Shape) {
		return a.Type == b.Type && bytes.Equal(a.Data, b.Data)
	}
	for i := range len(a.Data) / typeA.Size() {
		if floatAt(a.Data, typeA, i) != floatAt(b.Data, typeB, i) {
			return false
		}
	}
	return true
}

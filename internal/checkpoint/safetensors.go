package checkpoint

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A safetensors file is the length of its header, the header in JSON, and then the tensors' bytes.
const (
	lengthBytes    = 8
	maxHeaderBytes = 100_000_000 // the format's own limit
)

// elementBytes has the format's whole-byte types, so that a tensor nobody can use is still reported by its name.
var elementBytes = map[string]int{
	"BOOL": 1, "U8": 1, "I8": 1, "F8_E4M3": 1, "F8_E5M2": 1, "F8_E8M0": 1,
	"U16": 2, "I16": 2, "F16": 2, "BF16": 2,
	"U32": 4, "I32": 4, "F32": 4,
	"U64": 8, "I64": 8, "F64": 8,
}

// parseSafetensors reads the header. Its errors complete a sentence that begins with the file's name.
func (f *file) parseSafetensors() ([]Tensor, error) {
	length := binary.LittleEndian.Uint64(f.data)
	switch {
	case length > maxHeaderBytes:
		return nil, errors.New("is not a safetensors file")
	case lengthBytes+int(length) > len(f.data):
		return nil, errors.New("is truncated inside its header")
	}
	start := lengthBytes + int(length)
	var header map[string]json.RawMessage
	if err := json.Unmarshal(f.data[lengthBytes:start], &header); err != nil {
		return nil, fmt.Errorf("has a damaged header (%w)", err)
	}
	delete(header, "__metadata__")

	tensors := make([]Tensor, 0, len(header))
	for _, name := range slices.Sorted(maps.Keys(header)) {
		t, err := f.parseTensor(name, header[name], start)
		if err != nil {
			return nil, err
		}
		tensors = append(tensors, t)
	}
	return tensors, nil
}

// parseTensor checks one entry of the header, whose offsets count from start.
func (f *file) parseTensor(name string, text []byte, start int) (Tensor, error) {
	var entry struct {
		Type    string `json:"dtype"`
		Shape   []int  `json:"shape"`
		Offsets [2]int `json:"data_offsets"`
	}
	if err := json.Unmarshal(text, &entry); err != nil {
		return Tensor{}, fmt.Errorf("has a damaged entry for tensor %s (%w)", name, err)
	}
	if _, ok := elementBytes[entry.Type]; !ok {
		return Tensor{}, fmt.Errorf("gives tensor %s the unknown type %q", name, entry.Type)
	}
	size, ok := byteSize(entry.Type, entry.Shape)
	if !ok {
		return Tensor{}, fmt.Errorf("gives tensor %s the impossible shape %v", name, entry.Shape)
	}
	begin, end := entry.Offsets[0], entry.Offsets[1]
	if begin < 0 || end < begin || end-begin != size {
		return Tensor{}, fmt.Errorf("gives tensor %s, %s %v, the bytes from %d to %d",
			name, entry.Type, entry.Shape, begin, end)
	}
	if end > len(f.data)-start {
		return Tensor{}, fmt.Errorf("is truncated to %d bytes, before the end of tensor %s", len(f.data), name)
	}
	return f.tensor(name, entry.Type, entry.Shape, start+begin, start+end), nil
}

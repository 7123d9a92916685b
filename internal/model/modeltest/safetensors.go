package modeltest

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"testing"
)

// Tensor is an entry of a safetensors file.
type Tensor struct {
	Type  string // "F32", "F16", "BF16", "I32", ...
	Shape []int
	Data  []byte
}

// WriteTensors writes model.safetensors or, for more than one shard, the shards and their index.
func WriteTensors(t testing.TB, dir string, tensors map[string]Tensor, shards int) {
	t.Helper()
	names := slices.Sorted(maps.Keys(tensors))
	if shards <= 1 {
		writeFile(t, dir, "model.safetensors", safetensors(t, names, tensors))
		return
	}
	index := map[string]string{}
	for shard := range shards {
		file := fmt.Sprintf("model-%05d-of-%05d.safetensors", shard+1, shards)
		part := names[shard*len(names)/shards : (shard+1)*len(names)/shards]
		for _, name := range part {
			index[name] = file
		}
		writeFile(t, dir, file, safetensors(t, part, tensors))
	}
	WriteJSON(t, dir, "model.safetensors.index.json", map[string]any{"weight_map": index})
}

// safetensors does not pad the header, so that readers meet unaligned tensors.
func safetensors(t testing.TB, names []string, tensors map[string]Tensor) []byte {
	t.Helper()
	entries := map[string]any{"__metadata__": map[string]string{"format": "pt"}}
	var data []byte
	for _, name := range names {
		tensor := tensors[name]
		entries[name] = map[string]any{
			"dtype": tensor.Type, "shape": tensor.Shape, "data_offsets": []int{len(data), len(data) + len(tensor.Data)},
		}
		data = append(data, tensor.Data...)
	}
	header := encode(t, entries)
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, data)
}

package checkpoint

import (
	"fmt"
	"slices"
)

// Tensor is a row-major, little-endian array.
type Tensor struct {
	Name  string
	Type  string // as safetensors spells it: "F32", "F16", "BF16", "I32", ...
	Shape []int
	Data  []byte // read-only, possibly unaligned, and valid until the checkpoint is closed

	file       *file
	begin, end int // of the whole tensor in the file
}

// Shard is one of Size equal parts, counted from 0: a rank's share under tensor parallelism.
type Shard struct {
	Rank, Size int
}

// Path is the file that holds the tensor.
func (t Tensor) Path() string { return t.file.path }

// Release gives back the memory that reading the tensor took, which keeps a load's resident size near that of its
// largest tensor. Data stays valid.
func (t Tensor) Release() { t.file.release(t.begin, t.end) }

// Slice returns a shard of the tensor along an axis. It reads only that shard, and copies only if it is scattered.
func (t Tensor) Slice(axis int, s Shard) (Tensor, error) {
	if axis < 0 || axis >= len(t.Shape) || s.Rank < 0 || s.Rank >= s.Size || t.Shape[axis]%s.Size != 0 {
		return Tensor{}, fmt.Errorf("tensor %s of shape %v has no part %d of %d along axis %d",
			t.Name, t.Shape, s.Rank, s.Size, axis)
	}
	runs := 1 // contiguous stretches of the shard
	for _, n := range t.Shape[:axis] {
		runs *= n
	}
	part, size := t, len(t.Data)/s.Size
	part.Shape = slices.Clone(t.Shape)
	part.Shape[axis] /= s.Size
	if runs == 1 || size == len(t.Data) {
		part.Data = t.Data[s.Rank*size:][:size:size]
		return part, nil
	}
	run := size / runs
	part.Data = make([]byte, 0, size)
	for i := range runs {
		part.Data = append(part.Data, t.Data[(i*s.Size+s.Rank)*run:][:run]...)
	}
	return part, nil
}

package model

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/x448/float16"

	"hunch/internal/checkpoint"
	"hunch/internal/device"
)

// Checkpoint is the safetensors files of a folder.
func Checkpoint(dir string) Source { return storedSource(dir) }

type storedSource string

func (dir storedSource) open(v inventory) (reader, error) {
	files, err := checkpoint.Open(string(dir))
	if err != nil {
		return nil, err
	}
	r := &storedReader{dir: string(dir), files: files, expected: map[string]bool{}}
	if err := r.check(v); err != nil {
		return nil, errors.Join(err, r.close())
	}
	return r, nil
}

type storedReader struct {
	dir      string
	files    *checkpoint.Checkpoint
	expected map[string]bool     // tensors that the model accounts for
	held     []checkpoint.Tensor // read since the last release
}

var floatTypes = map[string]device.DType{"F32": device.F32, "F16": device.F16, "BF16": device.BF16}

// storedTensor is how a checkpoint holds one piece of a parameter.
type storedTensor struct {
	name   string
	packed bool // int32 words of eight nibbles; otherwise one of floatTypes
	shape  []int
	axis   int // along which ranks divide it, or unsplit
}

const unsplit = -1

// tensors lists a module's tensors in the order of HostMatrix: weights, then for int4 zeros and scales.
func (p matrixPart) tensors() []storedTensor {
	if !p.Int4() {
		axis := [...]int{replicated: unsplit, byOutputs: 0, byInputs: 1}[p.split]
		return []storedTensor{{p.module + ".weight", false, []int{p.Out, p.In}, axis}}
	}
	axis := [...]int{replicated: unsplit, byOutputs: 1, byInputs: 0}[p.split]
	groups, groupAxis := p.In/p.Group, axis
	if groups == 1 && p.split == byInputs {
		groupAxis = unsplit // every rank's inputs lie in the one group
	}
	return []storedTensor{
		{p.module + ".qweight", true, []int{p.In, p.Out / 8}, axis},
		{p.module + ".qzeros", true, []int{groups, p.Out / 8}, groupAxis},
		{p.module + ".scales", false, []int{groups, p.Out}, groupAxis},
	}
}

func (p vectorPart) stored() storedTensor {
	axis := unsplit
	if p.split == byOutputs {
		axis = 0
	}
	return storedTensor{p.tensor, false, []int{p.size}, axis}
}

// check holds the files' headers against the inventory, and gives each module the format that it is stored in.
func (r *storedReader) check(v inventory) error {
	if err := r.settleTiedTable(v); err != nil {
		return err
	}
	for _, m := range v.matrices {
		for i := range m.parts {
			if err := r.checkModule(&m.parts[i]); err != nil {
				return err
			}
		}
		if err := m.check(); err != nil {
			return fmt.Errorf("%s: %w", r.dir, err)
		}
	}
	for _, vector := range v.vectors {
		for _, part := range vector.parts {
			if _, err := r.expect(part.stored()); err != nil {
				return err
			}
		}
	}
	for _, name := range r.files.Names() {
		// Older checkpoints store the rope's frequencies, which transformers also computes afresh.
		if !r.expected[name] && !strings.HasSuffix(name, ".rotary_emb.inv_freq") {
			t, _ := r.files.Tensor(name)
			return fmt.Errorf("%s has the unexpected tensor %s: %s", t.Path(), name, mismatchRemedy)
		}
	}
	return nil
}

const mismatchRemedy = "check that config.json belongs to these weights"

// settleTiedTable allows a tied table to be stored under either of its names, or under both.
func (r *storedReader) settleTiedTable(v inventory) error {
	head, stored := r.files.Tensor(headModule + ".weight")
	if !stored || !v.tied {
		return nil
	}
	table, ok := r.files.Tensor(tableModule + ".weight")
	if !ok {
		for _, m := range v.matrices {
			if m.parts[0].module == tableModule {
				m.parts[0].module = headModule
			}
		}
		return nil
	}
	defer head.Release()
	if head.Type == table.Type && !bytes.Equal(head.Data, table.Data) {
		return fmt.Errorf("%s: tensor %s differs from %s: set tie_word_embeddings to false in config.json to use both",
			head.Path(), head.Name, table.Name)
	}
	r.expected[head.Name] = true
	return nil
}

func (r *storedReader) checkModule(part *matrixPart) error {
	if _, packed := r.files.Tensor(part.module + ".qweight"); packed && part.packedGroup != 0 {
		part.Group = part.packedGroup
		if err := part.Check(); err != nil {
			return fmt.Errorf("%s: %s: %w", r.dir, part.module, err)
		}
	}
	for _, want := range part.tensors() {
		t, err := r.expect(want)
		if err != nil {
			return err
		}
		if !want.packed {
			part.Type = floatTypes[t.Type]
		}
	}
	return nil
}

func (r *storedReader) expect(want storedTensor) (checkpoint.Tensor, error) {
	t, ok := r.files.Tensor(want.name)
	_, isFloat := floatTypes[t.Type]
	switch {
	case !ok:
		return t, fmt.Errorf("%s lacks tensor %s: %s", r.dir, want.name, mismatchRemedy)
	case !slices.Equal(t.Shape, want.shape):
		return t, fmt.Errorf("%s: tensor %s has shape %v, not %v: %s",
			t.Path(), t.Name, t.Shape, want.shape, mismatchRemedy)
	case want.packed && t.Type != "I32", !want.packed && !isFloat:
		return t, fmt.Errorf("%s: tensor %s has type %s: use F32, F16 or BF16 weights, or AWQ's packing in I32",
			t.Path(), t.Name, t.Type)
	}
	r.expected[want.name] = true
	return t, nil
}

func (r *storedReader) read(want storedTensor, shard checkpoint.Shard) (checkpoint.Tensor, error) {
	t, err := r.expect(want)
	if err != nil {
		return t, err
	}
	r.held = append(r.held, t)
	if want.axis == unsplit {
		return t, nil
	}
	return t.Slice(want.axis, shard)
}

func (r *storedReader) matrix(part matrixPart, shard checkpoint.Shard) ([]device.HostMatrix, error) {
	m := device.HostMatrix{MatrixShape: part.share(shard)}
	fields := []*[]byte{&m.Weights, &m.Zeros, &m.Scales}
	for i, want := range part.tensors() {
		t, err := r.read(want, shard)
		if err != nil {
			return nil, err
		}
		*fields[i] = t.Data
	}
	return []device.HostMatrix{m}, nil
}

func (r *storedReader) vector(part vectorPart, shard checkpoint.Shard) ([]float32, error) {
	t, err := r.read(part.stored(), shard)
	if err != nil {
		return nil, err
	}
	values := make([]float32, t.Shape[0])
	for i := range values {
		values[i] = floatAt(t.Data, floatTypes[t.Type], i)
	}
	return values, nil
}

// floatAt decodes element i of an array of F32, F16 or BF16.
func floatAt(data []byte, t device.DType, i int) float32 {
	if t == device.F32 {
		return math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:]))
	}
	bits := binary.LittleEndian.Uint16(data[2*i:])
	if t == device.F16 {
		return float16.Frombits(bits).Float32()
	}
	return math.Float32frombits(uint32(bits) << 16)
}

func (r *storedReader) release() {
	for _, t := range r.held {
		t.Release()
	}
	r.held = nil
}

func (r *storedReader) close() error { return r.files.Close() }

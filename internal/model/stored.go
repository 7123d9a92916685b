package model

import (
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

// Checkpoint is the weight files of a folder.
func Checkpoint(dir string) Source { return storedSource(dir) }

type storedSource string

func (dir storedSource) open(v inventory) (reader, error) {
	files, err := checkpoint.Open(string(dir))
	if err != nil {
		return nil, err
	}
	r := &storedReader{dir: string(dir), files: files, expected: map[string]bool{}}
	r.views, r.multimodal = map[string]checkpoint.Tensor{}, v.multimodal
	if !slices.ContainsFunc(files.Names(), func(name string) bool { return strings.HasPrefix(name, v.body) }) {
		r.omitted = v.body
	}
	if err := r.check(v); err != nil {
		return nil, errors.Join(err, r.close())
	}
	return r, nil
}

type storedReader struct {
	dir   string
	files *checkpoint.Checkpoint
	// omitted is a prefix that the files leave out of their names, as those of a model saved without its head do.
	omitted    string
	multimodal bool
	expected   map[string]bool              // tensors that the model accounts for
	held       []checkpoint.Tensor          // read since the last release
	views      map[string]checkpoint.Tensor // parts of the files' tensors
	room       room                         // for repacked matrices
}

var floatTypes = map[string]device.DType{"F32": device.F32, "F16": device.F16, "BF16": device.BF16}

// storedTensor is how a checkpoint holds one piece of a parameter.
type storedTensor struct {
	name    string
	element string // or anyFloat
	shape   []int
}

const anyFloat = ""

func (r *storedReader) find(name string) (checkpoint.Tensor, bool) {
	if view, ok := r.views[name]; ok {
		return view, true
	}
	if r.multimodal {
		for _, spelling := range spellings(name) {
			if t, ok := r.files.Tensor(spelling); ok {
				return t, true
			}
		}
	}
	return r.files.Tensor(strings.TrimPrefix(name, r.omitted))
}

const mismatchRemedy = "check that config.json belongs to these weights"

// expect finds a tensor that must be there, without touching its data.
func (r *storedReader) expect(want storedTensor) (checkpoint.Tensor, error) {
	t, ok := r.find(want.name)
	_, isFloat := floatTypes[t.Type]
	switch {
	case !ok:
		return t, fmt.Errorf("%s lacks tensor %s: %s", r.dir, want.name, mismatchRemedy)
	case !slices.Equal(t.Shape, want.shape):
		return t, fmt.Errorf("%s: tensor %s has shape %v, not %v: %s",
			t.Path(), t.Name, t.Shape, want.shape, mismatchRemedy)
	case want.element == anyFloat && !isFloat:
		return t, fmt.Errorf("%s: tensor %s has type %s: use F32, F16 or BF16 weights, or quantised ones that "+
			"config.json describes",
			t.Path(), t.Name, t.Type)
	case want.element != anyFloat && t.Type != want.element:
		return t, fmt.Errorf("%s: tensor %s has type %s, not %s: %s",
			t.Path(), t.Name, t.Type, want.element, mismatchRemedy)
	}
	r.expected[t.Name] = true
	return t, nil
}

// read returns the tensors of the list. One without a name is left empty.
func (r *storedReader) read(wanted ...storedTensor) (tensors []checkpoint.Tensor, err error) {
	tensors = make([]checkpoint.Tensor, len(wanted))
	for i, want := range wanted {
		if want.name == "" {
			continue
		}
		if tensors[i], err = r.expect(want); err != nil {
			return nil, err
		}
		r.held = append(r.held, tensors[i])
	}
	return tensors, nil
}

func (r *storedReader) matrix(part matrixPart, shard checkpoint.Shard) ([]device.HostMatrix, error) {
	if part.pick.source != nil {
		whole, err := r.matrix(part.unpicked(), wholeShard)
		if err != nil {
			return nil, err
		}
		m, err := part.slice(part.pick.of(whole[0], part.Out), shard)
		return []device.HostMatrix{m}, err
	}
	stored, err := r.read(part.tensors()...)
	if err != nil {
		return nil, err
	}
	if part, shard, err = part.narrow(stored, shard); err != nil {
		return nil, err
	}
	m := device.HostMatrix{MatrixShape: part.MatrixShape, Weights: stored[0].Data, Order: part.order}
	switch {
	case part.weave.step > 0:
		m = part.unweave(stored)
	case part.Int4():
		m.Zeros, m.Scales = stored[1].Data, stored[2].Data
		m = part.packing.repack(m, &r.room)
	case part.Quantised():
		if m.Scales, err = part.spreadScales(stored[1]); err != nil {
			return nil, err
		}
	case part.projection != nil:
		m.Weights = part.projection.fold(stored[0], stored[1])
	}
	m, err = part.slice(m, shard)
	return []device.HostMatrix{m}, err
}

// slice cuts a rank's share from the whole matrix.
func (p matrixPart) slice(m device.HostMatrix, shard checkpoint.Shard) (_ device.HostMatrix, err error) {
	if p.split == replicated || shard.Size == 1 {
		return m, nil
	}
	if p.Reordered && p.split == byInputs {
		return m, errors.New("ranks cannot divide inputs that are in activation order")
	}
	cut := func(data *[]byte, inputsFirst bool, shape ...int) {
		axis := 0
		if inputsFirst != (p.split == byInputs) {
			axis = 1
		}
		part, failure := checkpoint.Tensor{Name: p.module, Shape: shape, Data: *data}.Slice(axis, shard)
		*data, err = part.Data, errors.Join(err, failure)
	}
	m.MatrixShape = p.share(shard)
	if p.Type == device.FP4 {
		cut(&m.Weights, false, p.Out, p.In/p.Group)
		cut(&m.Scales, false, p.Out, p.In/p.Group)
		return m, err
	}
	if p.Int4() {
		cut(&m.Weights, true, p.In, p.Out/wordNibbles)
	} else {
		cut(&m.Weights, false, p.Out, p.In)
	}
	if !p.Quantised() || p.Group == p.In && p.split == byInputs { // all ranks share the one group
		return m, err
	}
	if cut(&m.Scales, true, p.In/p.Group, p.Out); p.Int4() {
		cut(&m.Zeros, true, p.In/p.Group, p.Out/wordNibbles)
	}
	return m, err
}

func (r *storedReader) vector(part vectorPart, shard checkpoint.Shard) ([]float32, error) {
	stored, err := r.read(part.stored())
	if err != nil {
		return nil, err
	}
	t := stored[0]
	if size := floatTypes[t.Type].Size(); part.within != nil {
		t.Shape, t.Data = []int{part.size}, t.Data[part.first*size:][:part.size*size]
	}
	if part.split == byOutputs {
		if t, err = t.Slice(len(t.Shape)-1, shard); err != nil {
			return nil, err
		}
	}
	return floats(t)[part.skippedRows*part.size:], nil
}

func floats(t checkpoint.Tensor) []float32 {
	element := floatTypes[t.Type]
	values := make([]float32, len(t.Data)/element.Size())
	for i := range values {
		values[i] = floatAt(t.Data, element, i)
	}
	return values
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
	r.room.reuse()
}

func (r *storedReader) close() error { return r.files.Close() }

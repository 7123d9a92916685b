package model

import (
	"fmt"
	"slices"

	"hunch/internal/checkpoint"
	"hunch/internal/device"
)

// weights are a model's parameters on the device. What a family lacks is left zero.
type weights struct {
	table, head device.Matrix
	positions   device.Buffer
	layers      []layer
	// norms[i] comes before layer i, and the last one before the head.
	norms []device.Norm
	// A model with one kind of layer has only full, even if that has a window.
	full, sliding layerKind
}

type layer struct {
	qkv, output, up, down                 device.Matrix // up includes the gate
	qkvBias, outputBias, upBias, downBias device.Buffer
	queryNorm, keyNorm, mlpNorm           device.Norm
	keyScale, valueScale                  device.Scale // of an FP8 cache
	experts                               mixture      // in place of up and down, or beside them
	sinks                                 device.Buffer
	after                                 afterNorms
	attentionGate                         device.Matrix
	delta                                 delta // in place of attention
}

// split is how tensor parallelism divides a module among ranks.
type split int

const (
	replicated split = iota
	byOutputs
	byInputs
)

const headModule = "lm_head"

// matrixPart is one linear module of a checkpoint, before any split.
type matrixPart struct {
	module string
	// pattern is set for an expert's: its module, with %d for the expert.
	pattern string
	split   split
	device.MatrixShape
	vocabulary bool // an output is a token
	projection *projection
	// shard is a rank's part, or zero for all. Where padded is set, the parts are made equal with zeros.
	shard  checkpoint.Shard
	padded bool
	// keyHeads is set if the outputs are so many heads of keys or values, which ranks may have to repeat.
	keyHeads int
	weave    weave
	pick     pick

	// packedGroup is the Group to use if a module that was expected dense turns out to be int4. With 0 it must not.
	packedGroup int
	// packedReordered is its Reordered then.
	packedReordered bool
	packing         Packing
	order           []int32 // HostMatrix.Order, once the checkpoint has been checked
	// fp8 is set if the module is FP8, or may turn out to be. Checking the checkpoint finds its scales.
	fp8    *FP8
	scales storedTensor
}

// vectorPart is a norm's weight, a bias or a table of rows, before any split.
type vectorPart struct {
	tensor string
	split  split
	size   int
	// rows is 0 unless it is a table, which is stored after skippedRows that nothing reads.
	rows, skippedRows int
	shard             checkpoint.Shard // a rank's part, or zero for all
	keyHeads          int              // as in matrixPart
	// within, if set, is the shape of a larger tensor, of which the part is the elements from first on.
	within []int
	first  int
	// The device gets factor × stored + offset.
	factor device.Scale
	offset float32
}

func (p vectorPart) elements() int { return max(p.rows, 1) * p.size }

func (p vectorPart) stored() storedTensor {
	if p.within != nil {
		return storedTensor{p.tensor, anyFloat, p.within}
	}
	if p.rows == 0 {
		return storedTensor{p.tensor, anyFloat, []int{p.size}}
	}
	return storedTensor{p.tensor, anyFloat, []int{p.skippedRows + p.rows, p.size}}
}

// matrixParameter is a device matrix and the modules that it joins.
type matrixParameter struct {
	into  *device.Matrix
	stack *stack // in place of into
	parts []matrixPart
	gated bool
	// exact keeps the stored weights, and wide activations, whatever the Config asks for.
	exact bool
	// quantize says that the device gets the parts in their int4Shape, or with toFP8 in their fp8Shape.
	quantize, toFP8 bool
	// fp8Inputs acts if the matrix is quantised.
	fp8Inputs bool
}

// vectorParameter is an F32 buffer and the tensors that it joins.
type vectorParameter struct {
	into  *device.Buffer
	parts []vectorPart
}

// scaleParameter is a number that a checkpoint may have, once or for each of some heads.
type scaleParameter struct {
	into  *device.Scale
	name  string // before _scale
	heads int
}

// factorParameter is a number that a checkpoint must have.
type factorParameter struct {
	into   *device.Scale
	tensor string
}

// constant is an F32 buffer that follows from the configuration.
type constant struct {
	into   *device.Buffer
	values []float32
}

// inventory lists every parameter of a model once, for sizing, checking and loading alike.
type inventory struct {
	weights *weights // where the parameters point
	// body begins the names of all tensors but the head's.
	body string
	// aliases maps a module to the one whose weights it shares. A file may have either of them, or both.
	aliases   map[string]string
	tiedBy    string // the field of config.json that makes them share
	matrices  []matrixParameter
	vectors   []vectorParameter
	scales    []scaleParameter
	factors   []factorParameter
	constants []constant
	// spare names tensors that the files may have beside those.
	spare []string
	// passesOver, if set, tells the tensors of another model in the same files.
	passesOver func(tensor string) bool
	// multimodal says that the files have other spellings, and tensors for images.
	multimodal bool
}

func newInventory(layers int) inventory {
	w := &weights{layers: make([]layer, layers), norms: make([]device.Norm, layers+1)}
	return inventory{weights: w, body: "model.", aliases: map[string]string{}, tiedBy: "tie_word_embeddings"}
}

func (v *inventory) addMatrix(into *device.Matrix, quantize bool, parts ...matrixPart) {
	v.matrices = append(v.matrices, matrixParameter{into: into, parts: parts, quantize: quantize})
}

// addExact adds a small matrix that is never rounded here, and seldom by a quantiser.
func (v *inventory) addExact(c Config, into *device.Matrix, parts ...matrixPart) {
	for i, part := range parts {
		parts[i] = part.likelyDense(c)
	}
	v.matrices = append(v.matrices, matrixParameter{into: into, parts: parts, exact: true})
}

// addBias adds the biases of the matrix that was added last.
func (v *inventory) addBias(into *device.Buffer) {
	bias := vectorParameter{into: into}
	for _, p := range v.matrices[len(v.matrices)-1].parts {
		part := vectorPart{tensor: p.module + ".bias", size: p.Out, keyHeads: p.keyHeads}
		if p.split == byOutputs {
			part.split = byOutputs
		}
		bias.parts = append(bias.parts, part)
	}
	v.vectors = append(v.vectors, bias)
}

func (v *inventory) addVector(into *device.Buffer, part vectorPart) {
	v.vectors = append(v.vectors, vectorParameter{into, []vectorPart{part}})
}

func (v *inventory) addNorm(into *device.Norm, module string, size int, epsilon float32) {
	into.Epsilon = epsilon
	v.addVector(&into.Weight, vectorPart{tensor: module + ".weight", size: size})
}

func (v *inventory) addBiasedNorm(into *device.Norm, module string, size int, epsilon float32) {
	v.addNorm(into, module, size, epsilon)
	v.addVector(&into.Bias, vectorPart{tensor: module + ".bias", size: size})
}

// addVocabulary adds the embedding table and, unless the table can serve as that, the head.
func (v *inventory) addVocabulary(c Config, tableModule string, in, out *projection) {
	dense := device.MatrixShape{In: c.Hidden, Out: c.Vocabulary, Type: c.Type}
	if in != nil {
		dense.Type = device.F32
	}
	table := matrixPart{module: tableModule, MatrixShape: dense, vocabulary: true, projection: in}
	v.addMatrix(&v.weights.table, false, table)

	head := matrixPart{module: headModule, split: byOutputs, MatrixShape: dense}
	if c.Tied {
		head.module, v.aliases[headModule] = tableModule, tableModule
	} else if (c.Int4 != nil && c.Int4.Head || c.FP8 != nil && c.FP8.Head) && out == nil {
		head = c.linear(headModule, c.Hidden, c.Vocabulary, byOutputs)
	}
	head.vocabulary, head.projection = true, out
	if !c.Tied || out != nil || c.share.slicedHead || c.Quantize.Head && int4Shape(dense).Int4() {
		v.addMatrix(&v.weights.head, c.Quantize.Head, head)
	}
}

// addGatedMLP adds a layer's gate, up and down projections.
func (v *inventory) addGatedMLP(c Config, l *layer, prefix string) {
	v.addMatrix(&l.up, c.Quantize.Layers,
		c.linear(prefix+"gate_proj", c.Hidden, c.Intermediate, byOutputs),
		c.linear(prefix+"up_proj", c.Hidden, c.Intermediate, byOutputs))
	v.matrices[len(v.matrices)-1].gated = true
	v.addMatrix(&l.down, c.Quantize.Layers, c.linear(prefix+"down_proj", c.Intermediate, c.Hidden, byInputs))
}

// linear describes a module that a quantiser packs unless it is exempt.
func (c Config) linear(module string, in, out int, s split) matrixPart {
	part := matrixPart{module: module, split: s, MatrixShape: device.MatrixShape{In: in, Out: out, Type: c.Type}}
	if c.Int4 != nil {
		part.packedGroup, part.packing = c.Int4.group(in), c.Int4.Packing
		if !c.Int4.exempts(module) {
			part.Group, part.Reordered = part.packedGroup, c.Int4.Reordered && part.packedGroup < in
		}
	}
	if part.fp8 = c.FP8; c.FP8 != nil && !c.FP8.exempts(module) {
		part.MatrixShape = c.FP8.shape(in, out)
	}
	return part
}

// likelyDense is for modules that quantisers mostly leave out without saying so. The checkpoint has the last word.
func (p matrixPart) likelyDense(c Config) matrixPart {
	p.packedReordered = p.packedReordered || p.Reordered
	p.MatrixShape = device.MatrixShape{In: p.In, Out: p.Out, Type: c.Type}
	return p
}

// LayerShapes are the four matrices of a layer as the device holds them.
type LayerShapes struct {
	QKV, Output, GateUp, Down device.MatrixShape
}

// LayerShapes describes the last layer, since it is the first ones that a checkpoint may leave unquantised. It is
// for models without experts, whose layers are alike.
func (c Config) LayerShapes() LayerShapes {
	all := c.inventory().matrices
	last := all[len(all)-4:]
	return LayerShapes{QKV: last[0].shape(), Output: last[1].shape(), GateUp: last[2].shape(), Down: last[3].shape()}
}

// check reports whether the back ends can hold every matrix.
func (v inventory) check() error {
	for _, m := range v.matrices {
		if err := m.check(); err != nil {
			return err
		}
	}
	return nil
}

func (m matrixParameter) check() error {
	const remedy = "they run as one matrix, so use a checkpoint that has both alike"
	first := m.parts[0]
	for _, part := range m.parts {
		if err := part.check(); err != nil {
			return err
		}
		if part.Group != first.Group || part.Type != first.Type {
			return fmt.Errorf("%s is %s but %s is %s: %s",
				first.module, first.format(), part.module, part.format(), remedy)
		}
		if !slices.Equal(part.order, first.order) {
			return fmt.Errorf("%s and %s group their inputs differently: %s", first.module, part.module, remedy)
		}
	}
	return nil
}

func (p matrixPart) check() error {
	if err := p.Check(); err != nil {
		return fmt.Errorf("%s: %w", p.module, err)
	}
	if p.Int4() && p.packing == AWQGEMVFast && p.In%fastRun != 0 {
		return fmt.Errorf("%s: version gemv_fast needs inputs in multiples of %d, not %d", p.module, fastRun, p.In)
	}
	return nil
}

func (p matrixPart) format() string {
	if p.Int4() {
		return fmt.Sprintf("int4 with %v scales", p.Type)
	}
	return p.Type.String()
}

// shape is that of the parts together, on the device.
func (m matrixParameter) shape() device.MatrixShape {
	shape := m.parts[0].own()
	for _, part := range m.parts[1:] {
		shape.Out += part.own().Out
	}
	shape = m.converted(shape)
	shape.FP8Inputs = m.fp8Inputs && shape.Quantised() && shape.Type != device.FP4
	return shape
}

func (m matrixParameter) bytes(dev device.Device) int64 {
	if m.stack != nil {
		return dev.StackBytes(m.stackShape())
	}
	return dev.MatrixBytes(m.shape())
}

// converted is the shape that the matrix, or a part of it, gets while it is loaded.
func (m matrixParameter) converted(stored device.MatrixShape) device.MatrixShape {
	switch {
	case !m.quantize:
		return stored
	case m.toFP8:
		return fp8Shape(stored)
	}
	return int4Shape(stored)
}

func (v vectorParameter) bytes() int64 {
	size := 0
	for _, part := range v.parts {
		size += part.own()
	}
	return int64(size * device.F32.Size())
}

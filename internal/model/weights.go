package model

import (
	"fmt"

	"hunch/internal/device"
)

// weights are a model's parameters on the device.
type weights struct {
	table, head device.Matrix
	layers      []layer
	// norms[i] comes before layer i, and the last one before the head.
	norms []device.Buffer
}

type layer struct {
	qkv                device.Matrix
	qkvBias            device.Buffer // or nil
	queryNorm, keyNorm device.Buffer // or nil
	output             device.Matrix
	mlpNorm            device.Buffer
	gateUp, down       device.Matrix
}

// split is how tensor parallelism divides a module among ranks.
type split int

const (
	replicated split = iota
	byOutputs
	byInputs
)

const (
	tableModule = "model.embed_tokens"
	headModule  = "lm_head"
)

// matrixPart is one linear module of a checkpoint, before any split.
type matrixPart struct {
	module string
	split  split
	device.MatrixShape
	// packedGroup is the Group to use if a module that was expected dense turns out to be int4. With 0 it must not.
	packedGroup int
}

// vectorPart is a norm's weight or a bias, before any split.
type vectorPart struct {
	tensor string
	split  split
	size   int
}

// matrixParameter is a device matrix and the modules that it joins.
type matrixParameter struct {
	into  *device.Matrix
	parts []matrixPart
	gated bool
	// quantize says that the device gets the parts in their int4Shape.
	quantize bool
}

// vectorParameter is an F32 buffer and the tensors that it joins.
type vectorParameter struct {
	into  *device.Buffer
	parts []vectorPart
}

// inventory lists every parameter of a model once, for sizing, checking and loading alike.
type inventory struct {
	weights  *weights // where the parameters point
	tied     bool
	matrices []matrixParameter
	vectors  []vectorParameter
}

func (c Config) inventory() inventory {
	w := &weights{layers: make([]layer, c.Layers), norms: make([]device.Buffer, c.Layers+1)}
	v := inventory{weights: w, tied: c.Tied}
	vocabulary := device.MatrixShape{In: c.Hidden, Out: c.Vocabulary, Type: c.Type}
	v.addMatrix(&w.table, false, matrixPart{module: tableModule, split: replicated, MatrixShape: vocabulary})
	if !c.Tied {
		v.addMatrix(&w.head, c.Quantize.Head, matrixPart{module: headModule, split: byOutputs, MatrixShape: vocabulary})
	} else if c.Quantize.Head && int4Shape(vocabulary).Int4() {
		v.addMatrix(&w.head, true, matrixPart{module: tableModule, split: byOutputs, MatrixShape: vocabulary})
	}

	queries, keys, quantize := c.QueryHeads*c.HeadSize, c.KVHeads*c.HeadSize, c.Quantize.Layers
	for i := range w.layers {
		l, prefix := &w.layers[i], fmt.Sprintf("model.layers.%d.", i)
		attention, mlp := prefix+"self_attn.", prefix+"mlp."

		v.addNorm(&w.norms[i], prefix+"input_layernorm", c.Hidden)
		v.addMatrix(&l.qkv, quantize,
			c.linear(attention+"q_proj", c.Hidden, queries, byOutputs),
			c.linear(attention+"k_proj", c.Hidden, keys, byOutputs),
			c.linear(attention+"v_proj", c.Hidden, keys, byOutputs))
		if c.QKVBias {
			v.vectors = append(v.vectors, vectorParameter{&l.qkvBias, []vectorPart{
				{attention + "q_proj.bias", byOutputs, queries},
				{attention + "k_proj.bias", byOutputs, keys},
				{attention + "v_proj.bias", byOutputs, keys},
			}})
		}
		if c.HeadNorm {
			v.addNorm(&l.queryNorm, attention+"q_norm", c.HeadSize)
			v.addNorm(&l.keyNorm, attention+"k_norm", c.HeadSize)
		}
		v.addMatrix(&l.output, quantize, c.linear(attention+"o_proj", queries, c.Hidden, byInputs))

		v.addNorm(&l.mlpNorm, prefix+"post_attention_layernorm", c.Hidden)
		v.addMatrix(&l.gateUp, quantize,
			c.linear(mlp+"gate_proj", c.Hidden, c.Intermediate, byOutputs),
			c.linear(mlp+"up_proj", c.Hidden, c.Intermediate, byOutputs))
		v.matrices[len(v.matrices)-1].gated = true
		v.addMatrix(&l.down, quantize, c.linear(mlp+"down_proj", c.Intermediate, c.Hidden, byInputs))
	}
	v.addNorm(&w.norms[c.Layers], "model.norm", c.Hidden)
	return v
}

func (v *inventory) addMatrix(into *device.Matrix, quantize bool, parts ...matrixPart) {
	v.matrices = append(v.matrices, matrixParameter{into: into, parts: parts, quantize: quantize})
}

func (v *inventory) addNorm(into *device.Buffer, module string, size int) {
	v.vectors = append(v.vectors, vectorParameter{into, []vectorPart{{module + ".weight", replicated, size}}})
}

// linear describes a module of a layer, which AWQ quantises unless it is exempt.
func (c Config) linear(module string, in, out int, s split) matrixPart {
	part := matrixPart{module: module, split: s, MatrixShape: device.MatrixShape{In: in, Out: out, Type: c.Type}}
	if c.AWQ != nil {
		part.packedGroup = c.AWQ.group(in)
		if !c.AWQ.exempts(module) {
			part.Group = part.packedGroup
		}
	}
	return part
}

// LayerShapes are the four matrices of a layer as the device holds them.
type LayerShapes struct {
	QKV, Output, GateUp, Down device.MatrixShape
}

// LayerShapes describes the last layer, since it is the first ones that a checkpoint may leave unquantised.
func (c Config) LayerShapes() LayerShapes {
	all := c.inventory().matrices
	last := all[len(all)-4:]
	return LayerShapes{QKV: last[0].shape(), Output: last[1].shape(), GateUp: last[2].shape(), Down: last[3].shape()}
}

// checkMatrices reports whether the back ends can hold every matrix.
func (c Config) checkMatrices() error {
	for _, m := range c.inventory().matrices {
		if err := m.check(); err != nil {
			return err
		}
	}
	return nil
}

func (m matrixParameter) check() error {
	first := m.parts[0]
	for _, part := range m.parts {
		if err := part.Check(); err != nil {
			return fmt.Errorf("%s: %w", part.module, err)
		}
		if part.Group != first.Group || part.Type != first.Type {
			return fmt.Errorf("%s is %s but %s is %s: they run as one matrix, so use a checkpoint that has both alike",
				first.module, first.format(), part.module, part.format())
		}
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
	shape := m.parts[0].MatrixShape
	for _, part := range m.parts[1:] {
		shape.Out += part.Out
	}
	if m.quantize {
		return int4Shape(shape)
	}
	return shape
}

func (v vectorParameter) bytes() int64 {
	size := 0
	for _, part := range v.parts {
		size += part.size
	}
	return int64(size * device.F32.Size())
}

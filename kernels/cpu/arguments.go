package cpu

import (
	"fmt"

	"hunch/internal/device"
)

// arguments checks the fields of one call and resolves them to memory. It keeps the first error, and what it returned
// may be used only if there is none. The assembly checks no bounds, so everything it touches passes through here.
type arguments struct {
	device *backend
	err    error
}

// operation starts the checks of a call that needs scratch.
func (d *backend) operation() *arguments {
	a := &arguments{device: d}
	a.require(d.scratch != nil, "Reserve has not been called")
	return a
}

func (a *arguments) require(ok bool, format string, values ...any) {
	if !ok && a.err == nil {
		a.err = fmt.Errorf(format, values...)
	}
}

func (a *arguments) keep(err error) {
	if a.err == nil {
		a.err = err
	}
}

func (a *arguments) bytes(field string, b device.Buffer) []byte {
	own, ok := b.(*buffer)
	if !ok || own.owner != a.device {
		a.require(false, "%s is not a buffer of this device", field)
		return nil
	}
	return own.data
}

func (a *arguments) window(field string, b device.Buffer, offset int64, length int) []byte {
	data := a.bytes(field, b)
	if offset < 0 || offset > int64(len(data)-length) {
		a.require(false, "%d bytes at offset %d lie outside %s, which has %d", length, offset, field, len(data))
		return nil
	}
	return data[offset:][:length]
}

// floats returns the first rows of a buffer.
func (a *arguments) floats(field string, b device.Buffer, rows, width int) []float32 {
	data := view[float32](a.bytes(field, b))
	if rows < 0 || width <= 0 || rows > len(data)/width {
		a.require(false, "%s has %d bytes, which cannot hold %d rows of %d floats", field, 4*len(data), rows, width)
		return nil
	}
	return data[:rows*width]
}

func (a *arguments) distinct(fields string, x, y device.Buffer) {
	if a.err == nil && x == y {
		a.require(false, "%s must be different buffers", fields)
	}
}

// within checks 0 ≤ n ≤ limit.
func (a *arguments) within(what string, n, limit int) {
	if n < 0 || n > limit {
		a.require(false, "%s is %d, outside 0 to %d", what, n, limit)
	}
}

// matrix never returns nil, so that later checks can read a shape.
func (a *arguments) matrix(field string, m device.Matrix, gated bool) *matrix {
	own, ok := m.(*matrix)
	if !ok || own.owner != a.device {
		a.require(false, "%s is not a matrix of this device", field)
		return &matrix{}
	}
	a.require(own.gated == gated, "ProjectGated, and nothing else, takes a matrix from NewGatedMatrix")
	a.within("the matrix's In, under Limits.Width,", own.In, a.device.limits.Width)
	a.within("the matrix's In, under Limits.ReorderedWidth,", len(own.order), a.device.limits.ReorderedWidth)
	if own.FP8Inputs {
		a.within("the matrix's In, under Limits.FP8Width,", own.In, a.device.limits.FP8Width)
	}
	return own
}

// wideInputs is for the operations that are no part of a pass.
func (a *arguments) wideInputs(m *matrix) *matrix {
	a.require(!m.FP8Inputs, "only the layers' matrices can have FP8Inputs")
	return m
}

// projection is the Weight of a layer, whose outputs count against the limits too.
func (a *arguments) projection(m device.Matrix, gated bool) *matrix {
	own := a.matrix("Weight", m, gated)
	a.within("the matrix's Out, under Limits.Width,", own.Out, a.device.limits.Width)
	return own
}

// wholeStrips is a projection whose last strip has no padding.
func (a *arguments) wholeStrips(m device.Matrix) *matrix {
	own := a.projection(m, false)
	a.require(own.Out%stripWidth == 0, "Weight has %d outputs, which is not a multiple of %d", own.Out, stripWidth)
	return own
}

func (a *arguments) table(m device.Matrix) *matrix {
	own := a.matrix("Table", m, false)
	a.require(!own.Quantised(), "Table must be dense")
	return own
}

// optional returns one row, or nil for no buffer.
func (a *arguments) optional(field string, b device.Buffer, width int) []float32 {
	if b == nil {
		return nil
	}
	return a.floats(field, b, 1, width)
}

func (a *arguments) norm(field string, n device.Norm, width int) norm {
	weight, bias := a.floats(field+".Weight", n.Weight, 1, width), a.optional(field+".Bias", n.Bias, width)
	return norm{weight: weight, bias: bias, epsilon: n.Epsilon, centred: n.Centred}
}

// plainNorm is a norm that may be left out, and has no more than a weight.
func (a *arguments) plainNorm(field string, n device.Norm, width int) norm {
	a.require(n.Bias == nil && !n.Centred, "%s has no Bias and is not Centred", field)
	return norm{weight: a.optional(field+".Weight", n.Weight, width), epsilon: n.Epsilon}
}

func (a *arguments) cache(c device.Cache, layer int, sliding bool) cacheLayer {
	own := cacheLayer{Cache: c.Kind(sliding), arena: a.bytes("Cache.Arena", c.Arena), layer: layer}
	a.keep(c.Check())
	a.within("Layer", layer, own.Layers-1)
	own.slides = sliding && c.Paging().Slides()
	return own
}

package model

import "hunch/internal/device"

// Taps are places where every pass of a model leaves a copy of its residual stream.
type Taps struct {
	// Tap i has the stream as it enters layer Layers[i], under Norms[i]. The number of layers stands for the end.
	Layers []int
	Norms  []device.Norm
	// Out is activation [rows, len(Layers), hidden], and gets them times Lent.TapScale.
	Out device.Buffer
	// Result, if it has an Out, places what the model's last norm gives. It lacks Rows and Residual.
	Result device.Place
}

// Tap comes before Bind. Every rank has the whole stream, so one that is tapped needs nothing of the others.
func (m *Model) Tap(taps Taps) { m.taps = taps }

// tap comes before a layer.
func (m *Model) tap(rows, layer int) {
	width := m.config.Hidden
	for i, tapped := range m.taps.Layers {
		if tapped == layer {
			m.dev.Place(device.Place{
				Rows: rows, Residual: m.residual, Norm: m.taps.Norms[i], Scale: m.tapScale(), Out: m.taps.Out,
				Width: width, Column: i * width, OutWidth: len(m.taps.Layers) * width,
			})
		}
	}
}

// tapScale keeps taps within F16. A family whose gated products need headroom has a stream that needs it too.
func (m *Model) tapScale() device.Scale { return m.config.Gate.Scale }

// placeResult ends a pass, because it uses up the stream. That is normed again, since Hidden has been rounded.
func (m *Model) placeResult(rows int, op device.Place) {
	op.Rows, op.Residual = rows, m.residual
	last := op
	last.Norm, last.NormsResidual = m.norms[len(m.layers)], true
	m.dev.Place(last)
	m.dev.Place(op)
}

// Lend returns the matrices that a head may share. Of a split model, Head is the rank's slice.
func (m *Model) Lend() Lent { return Lent{Table: m.table, Head: m.head, TapScale: m.tapScale()} }

package model

import (
	"encoding/binary"

	"github.com/x448/float16"

	"hunch/internal/device"
)

// Quantize names the dense matrices that Load rounds to int4. That changes a model's logits, so it is for drafts, where
// it costs only acceptance. The embedding table stays as it is; a tied model then has its head apart from it.
type Quantize struct {
	Layers, Head bool
	// FP8 rounds the Layers to FP8 in place of int4, which is fine enough for a target.
	FP8 bool
}

// int4Shape is a dense shape in the largest groups that divide its inputs. Other shapes stay as they are, and so does
// one whose outputs do not fill whole words.
func int4Shape(s device.MatrixShape) device.MatrixShape {
	if s.Quantised() || s.Out%wordNibbles != 0 {
		return s
	}
	for s.Group = largestGroup; s.In%s.Group != 0; {
		s.Group /= 2
	}
	s.Type = device.F16
	return s
}

const (
	largestLevel = 15
	// largestGroup is the one that the fastest kernels take.
	largestGroup = 128
)

// quantize returns m in its int4Shape, on all cores.
func quantize(m device.HostMatrix) device.HostMatrix {
	q := device.HostMatrix{MatrixShape: int4Shape(m.MatrixShape)}
	if q.MatrixShape == m.MatrixShape {
		return m
	}
	groups := q.In / q.Group * q.Out
	q.Weights, q.Zeros, q.Scales = make([]byte, q.In*q.Out/2), make([]byte, groups/2), make([]byte, 2*groups)

	forOutputs(q.Out, func(first, end int) {
		for group := range q.In / q.Group {
			for out := first; out < end; out += wordNibbles {
				quantizeWords(q, m, group, out)
			}
		}
	})
	return q
}

// quantizeWords fills q for one group of inputs and the eight outputs from first.
func quantizeWords(q, m device.HostMatrix, group, first int) {
	var weightRoom [largestGroup]float32
	var words [largestGroup]uint32
	var zeros uint32
	weights := weightRoom[:q.Group]
	for nibble, offset := range nibbleOutputs {
		out := first + offset
		for i := range weights {
			weights[i] = floatAt(m.Weights, m.Type, out*m.In+group*q.Group+i)
		}
		g := spanning(weights)
		for i, w := range weights {
			words[i] |= g.level(w) << (4 * nibble)
		}
		zeros |= g.level(0) << (4 * nibble)
		binary.LittleEndian.PutUint16(q.Scales[2*(group*q.Out+out):], g.scale.Bits())
	}
	for i := range weights {
		binary.LittleEndian.PutUint32(q.Weights[((group*q.Group+i)*q.Out+first)/2:], words[i])
	}
	binary.LittleEndian.PutUint32(q.Zeros[(group*q.Out+first)/2:], zeros)
}

// grid is the sixteen values (level − zero) × scale.
type grid struct {
	scale float16.Float16
	// inverse is 1 / scale, and offset is zero + ½, so that a level is rounded by cutting it off.
	inverse, offset float32
}

// spanning returns the grid from the lowest weight to the highest, moved so that 0 lies on it.
func spanning(weights []float32) grid {
	const smallestScale = 0x1p-24
	// A weight that is not finite makes the scale so, and shows in the logits as it would have.
	var low, high, poison float32
	for _, w := range weights {
		if poison += 0 * w; w < low {
			low = w
		} else if w > high {
			high = w
		}
	}
	scale := float16.Fromfloat32(max((high-low)/largestLevel, smallestScale) + poison)
	g := grid{scale: scale, inverse: 1 / scale.Float32(), offset: 0.5}
	g.offset += float32(g.level(-low))
	return g
}

func (g grid) level(w float32) uint32 {
	return uint32(min(max(int32(w*g.inverse+g.offset), 0), largestLevel))
}

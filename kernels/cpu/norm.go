package cpu

import (
	"math"
	"slices"
)

// norm is a checked device.Norm. Without a weight it changes nothing.
type norm struct {
	weight, bias []float32
	epsilon      float32
	centred      bool
}

// normalise may work in place.
func (k *kernels) normalise(out, x []float32, n norm) {
	if n.weight == nil {
		copy(out, x)
		return
	}
	out = out[:len(x)]
	if n.centred {
		mean := float32(total(x) / float64(len(x)))
		for i, v := range x {
			out[i] = v - mean
		}
		x = out
	}
	k.weigh(out, x, n.weight, k.inverseRoot(x, n.epsilon))
	k.addBias(out, n.bias, 0)
}

func (k *kernels) inverseRoot(x []float32, epsilon float32) float32 {
	return float32(1 / math.Sqrt(float64(k.squares(x))/float64(len(x))+float64(epsilon)))
}

// addBias adds a bias, if there is one, from some column on.
func (k *kernels) addBias(x, bias []float32, column int) {
	if bias != nil {
		k.blend(x, bias[column:], 1, 1)
	}
}

// scale sets out = x × factor, for up to a head.
func (k *kernels) scale(out, x []float32, factor float32) { k.weigh(out, x, ones, factor) }

var ones = slices.Repeat([]float32{1}, maxHeadSize)

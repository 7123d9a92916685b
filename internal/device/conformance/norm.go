package conformance

import (
	"math"
	"slices"
	"strings"

	"hunch/internal/device"
)

// extras are the optional parts of an operation that ends in a norm.
type extras struct {
	// bias is that of a product, or the positions of an embedding.
	bias                                     bool
	noNorm, normBias, centred, normsResidual bool
	scale                                    device.Scale
	// These are the parts of a device.Sandwich.
	sandwich, beside bool
	stream           device.Scale
}

func (e extras) String() string {
	var text strings.Builder
	names := []string{" +bias", " -norm", " +norm bias", " centred", " norming the residual", " scaled"}
	names = append(names, " in a sandwich", " beside another", " scaling the stream")
	for i, set := range []bool{
		e.bias, e.noNorm, e.normBias, e.centred, e.normsResidual, e.scale != 0, e.sandwich, e.beside, e.stream != 0,
	} {
		if set {
			text.WriteString(names[i])
		}
	}
	return text.String()
}

// bias is a vector with the host's copy. The zero value is no bias.
type bias struct {
	buffer device.Buffer
	values []float64
}

// newBias is not centred on 0, so that a norm that forgets the mean is far off.
func (s *suite) newBias(width int, wanted bool) bias {
	if !wanted {
		return bias{}
	}
	values := s.normals(width, 0.5, device.F32)
	for i := range values {
		values[i] = round(values[i]+0.25, device.F32)
	}
	return bias{s.upload(encode(values, device.F32)), values}
}

// part is one of some equal parts, on the host.
func (b bias) part(i, parts int) bias {
	size := len(b.values) / parts
	return bias{values: b.values[i*size:][:size]}
}

// addTo works in place.
func (b bias) addTo(x []bounded) []bounded {
	for i, v := range b.values {
		x[i] = x[i].plus(bounded{value: v})
	}
	return x
}

// norm is a device.Norm with the host's copy of its vectors. The zero value changes nothing.
type norm struct {
	device.Norm
	weights []float64
	bias    bias
}

func (s *suite) newNorm(width int, epsilon float32, e extras) norm {
	if e.noNorm {
		return norm{}
	}
	n := norm{weights: make([]float64, width), bias: s.newBias(width, e.normBias)}
	for i := range n.weights {
		n.weights[i] = round(0.5+s.random.Float64(), device.F32)
	}
	n.Norm = device.Norm{
		Weight: s.upload(encode(n.weights, device.F32)), Bias: n.bias.buffer, Epsilon: epsilon, Centred: e.centred,
	}
	return n
}

func (n norm) apply(x []bounded) []bounded {
	x = slices.Clone(x)
	if n.weights == nil {
		return x
	}
	if n.Centred {
		centre(x)
	}
	scale := inverseRoot(x, n.Epsilon)
	for i, v := range x {
		x[i] = v.times(scale).times(bounded{value: n.weights[i]})
	}
	return n.bias.addTo(x)
}

// centre subtracts the mean, which may be summed in any order.
func centre(x []bounded) {
	var lessMean bounded
	width := float64(len(x))
	for _, v := range x {
		lessMean.value -= v.value / width
		lessMean.bound += (v.bound + (width+2)*singleUnit*v.reach()) / width
	}
	for i, v := range x {
		x[i] = v.plus(lessMean)
	}
}

// inverseRoot is 1 / sqrt(mean(x²) + epsilon).
func inverseRoot(x []bounded, epsilon float32) bounded {
	var squares, squaredBounds float64
	for _, v := range x {
		squares += v.value * v.value
		squaredBounds += v.bound * v.bound
	}
	width := float64(len(x))
	// The root is a Euclidean length, so it moves by no more than the length of the errors.
	root, moved := math.Sqrt(squares/width+float64(epsilon)), math.Sqrt(squaredBounds/width)
	return bounded{1 / root, 1/(root-moved) - 1/root}.within((width/2+2)*singleUnit + functionError)
}

package model

import (
	"encoding/binary"
	"testing"

	"hunch/internal/device"
)

// GPTQModel writes the older format by subtracting 0x11111111 from each word.
func TestGPTQZerosOfZeroSurvive(t *testing.T) {
	m := device.HostMatrix{MatrixShape: device.MatrixShape{In: 32, Out: 8, Type: device.F16, Group: 32}}
	m.Zeros = binary.LittleEndian.AppendUint32(nil, 0x810f0050-0x11111111)
	for out, want := range []uint32{0, 5, 0, 0, 15, 0, 1, 8} {
		if got := GPTQ.layout(m).zero(0, out); got != want {
			t.Errorf("output %d has the zero %d, want %d", out, got, want)
		}
	}
}

// BenchmarkRepack is the host's work for a gate projection of the 70B, on all cores.
func BenchmarkRepack(b *testing.B) {
	m := NewRandom(1).Matrix(device.MatrixShape{In: 8192, Out: 28672, Type: device.F16, Group: 128, Reordered: true})
	for name, packing := range map[string]Packing{"GPTQ": GPTQ, "compressed-tensors": Compressed} {
		b.Run(name, func(b *testing.B) {
			var r room
			b.SetBytes(int64(len(m.Weights)))
			for b.Loop() {
				packing.repack(m, &r)
				r.reuse()
			}
		})
	}
}

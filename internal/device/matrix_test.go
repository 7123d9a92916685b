package device

import "testing"

func shaped(in, out int, t DType, group int) MatrixShape {
	return MatrixShape{In: in, Out: out, Type: t, Group: group}
}

func TestMatrixShapeCheck(t *testing.T) {
	for shape, want := range map[MatrixShape]string{
		shaped(32, 1, F32, 0):     "",
		shaped(96, 8, F16, 32):    "",
		shaped(576, 8, BF16, 64):  "",
		shaped(768, 8, F16, 384):  "",
		shaped(160, 8, F16, 160):  "",
		shaped(48, 8, F16, 0):     "multiple of 32",
		shaped(0, 8, F16, 0):      "0 inputs",
		shaped(32, 0, F16, 0):     "0 outputs",
		shaped(32, 8, FP8, 0):     "type fp8_e4m3",
		shaped(32, 12, F16, 32):   "multiple of 8",
		shaped(576, 8, F16, 128):  "do not divide",
		shaped(256, 8, F16, -128): "do not divide",
		shaped(192, 8, F16, 96):   "groups of 96",
		shaped(32, 8, F16, 16):    "groups of 16",

		shaped(256, 8, FP8, 128): "",
		shaped(96, 8, FP8, 96):   "",
		shaped(256, 8, FP8, 64):  "FP8 groups of 64",
		shaped(512, 8, FP8, 256): "FP8 groups of 256",
		shaped(192, 8, FP8, 128): "FP8 groups of 128 do not divide",
		shaped(128, 4, FP8, 128): "FP8 matrix of 4 outputs",

		{In: 128, Out: 8, Type: FP8, Group: 128, Reordered: true}: "only an int4 matrix",
		{In: 128, Out: 8, Type: FP8, Group: 128, FP8Inputs: true}: "",
		{In: 128, Out: 8, Type: F16, Group: 32, FP8Inputs: true}:  "",
		{In: 128, Out: 8, Type: F16, FP8Inputs: true}:             "FP8 inputs",
	} {
		wantError(t, shape.Check(), want)
	}
}

func host(shape MatrixShape, weights, zeros, scales int) HostMatrix {
	return HostMatrix{shape, make([]byte, weights), make([]byte, zeros), make([]byte, scales), nil}
}

func TestHostMatrixCheck(t *testing.T) {
	dense, int4 := shaped(64, 8, BF16, 0), shaped(64, 8, F32, 32)
	wantError(t, host(dense, 1024, 0, 0).Check(), "")
	wantError(t, host(int4, 256, 8, 64).Check(), "")
	wantError(t, host(dense, 1022, 0, 0).Check(), "not 1024, 0 and 0")
	wantError(t, host(dense, 1024, 0, 2).Check(), "not 1024, 0 and 0")
	wantError(t, host(int4, 256, 4, 64).Check(), "not 256, 8 and 64")
	wantError(t, host(int4, 256, 8, 32).Check(), "not 256, 8 and 64")
	wantError(t, host(shaped(256, 8, FP8, 128), 2048, 0, 64).Check(), "")
	wantError(t, host(shaped(256, 8, FP8, 256), 2048, 0, 64).Check(), "not 2048, 0 and 32")
}

func TestJoinedAndGatedShapes(t *testing.T) {
	dense := func(in, out int, t DType) HostMatrix {
		return host(shaped(in, out, t, 0), in*out*t.Size(), 0, 0)
	}
	wide, narrow := dense(64, 32, F16), dense(64, 5, F16)
	if got, err := JoinedShape(wide, narrow, narrow); err != nil || got != shaped(64, 42, F16, 0) {
		t.Errorf("joined: %+v and error %v", got, err)
	}
	if got, err := GatedShape(wide, wide); err != nil || got != shaped(64, 64, F16, 0) {
		t.Errorf("gated: %+v and error %v", got, err)
	}

	refused := func(_ MatrixShape, err error) error { return err }
	wantError(t, refused(JoinedShape()), "at least one part")
	wantError(t, refused(JoinedShape(wide, host(wide.MatrixShape, 1, 0, 0))), "bytes of weights")
	int4 := host(shaped(64, 32, F16, 64), 1024, 16, 64)
	for _, other := range []HostMatrix{dense(32, 32, F16), dense(64, 32, BF16), int4} {
		wantError(t, refused(JoinedShape(wide, other)), "cannot be joined")
		wantError(t, refused(GatedShape(wide, other)), "cannot be joined")
	}
	rounding := int4
	rounding.FP8Inputs = true
	wantError(t, refused(JoinedShape(int4, rounding)), "cannot be joined")
	wantError(t, refused(GatedShape(wide, dense(64, 64, F16))), "one multiple of 32")
	wantError(t, refused(GatedShape(narrow, narrow)), "one multiple of 32")
}

func TestBytesIsALittleEndianView(t *testing.T) {
	words := []uint32{0x04030201, 0}
	view := Bytes(words)
	if view[7] = 0xff; string(view[:4]) != "\x01\x02\x03\x04" || len(view) != 8 || words[1] != 0xff000000 {
		t.Errorf("the words %x are the bytes %x", words, view)
	}
}

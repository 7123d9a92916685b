package device

import "testing"

func TestMatrixShapeCheck(t *testing.T) {
	for shape, want := range map[MatrixShape]string{
		{32, 1, F32, 0, false}:     "",
		{96, 8, F16, 32, false}:    "",
		{576, 8, BF16, 64, false}:  "",
		{768, 8, F16, 384, false}:  "",
		{160, 8, F16, 160, false}:  "",
		{48, 8, F16, 0, false}:     "multiple of 32",
		{0, 8, F16, 0, false}:      "0 inputs",
		{32, 0, F16, 0, false}:     "0 outputs",
		{32, 8, FP8, 0, false}:     "type fp8_e4m3",
		{32, 12, F16, 32, false}:   "multiple of 8",
		{576, 8, F16, 128, false}:  "do not divide",
		{256, 8, F16, -128, false}: "do not divide",
		{192, 8, F16, 96, false}:   "groups of 96",
		{32, 8, F16, 16, false}:    "groups of 16",
	} {
		wantError(t, shape.Check(), want)
	}
}

func host(shape MatrixShape, weights, zeros, scales int) HostMatrix {
	return HostMatrix{shape, make([]byte, weights), make([]byte, zeros), make([]byte, scales), nil}
}

func TestHostMatrixCheck(t *testing.T) {
	dense, int4 := MatrixShape{64, 8, BF16, 0, false}, MatrixShape{64, 8, F32, 32, false}
	wantError(t, host(dense, 1024, 0, 0).Check(), "")
	wantError(t, host(int4, 256, 8, 64).Check(), "")
	wantError(t, host(dense, 1022, 0, 0).Check(), "not 1024, 0 and 0")
	wantError(t, host(dense, 1024, 0, 2).Check(), "not 1024, 0 and 0")
	wantError(t, host(int4, 256, 4, 64).Check(), "not 256, 8 and 64")
	wantError(t, host(int4, 256, 8, 32).Check(), "not 256, 8 and 64")
}

func TestJoinedAndGatedShapes(t *testing.T) {
	dense := func(in, out int, t DType) HostMatrix {
		return host(MatrixShape{in, out, t, 0, false}, in*out*t.Size(), 0, 0)
	}
	wide, narrow := dense(64, 32, F16), dense(64, 5, F16)
	if got, err := JoinedShape(wide, narrow, narrow); err != nil || got != (MatrixShape{64, 42, F16, 0, false}) {
		t.Errorf("joined: %+v and error %v", got, err)
	}
	if got, err := GatedShape(wide, wide); err != nil || got != (MatrixShape{64, 64, F16, 0, false}) {
		t.Errorf("gated: %+v and error %v", got, err)
	}

	refused := func(_ MatrixShape, err error) error { return err }
	wantError(t, refused(JoinedShape()), "at least one part")
	wantError(t, refused(JoinedShape(wide, host(wide.MatrixShape, 1, 0, 0))), "bytes of weights")
	int4 := host(MatrixShape{64, 32, F16, 64, false}, 1024, 16, 64)
	for _, other := range []HostMatrix{dense(32, 32, F16), dense(64, 32, BF16), int4} {
		wantError(t, refused(JoinedShape(wide, other)), "cannot be joined")
		wantError(t, refused(GatedShape(wide, other)), "cannot be joined")
	}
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

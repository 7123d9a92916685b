package conformance

import "hunch/internal/device"

// testPrefill attends over batches too large for a graph, for which a back end may have kernels of their own.
func testPrefill(s *suite) {
	n := 0
	for _, size := range []int{64, 80, 96, 128} {
		for _, types := range cacheTypes {
			heads := [][2]int{{8, 1}, {3, 1}, {2, 2}, {7, 1}, {4, 2}}[n%5]
			if n++; s.short && n%4 != 2 {
				continue
			}
			shape := geometry(heads[0], heads[1], size, types[0], types[1])
			s.tryAttention(shape, 48, n%3, span{90, 1}, span{21, 203}, span{60, 6}, span{0, 70})
		}
	}

	// Many key heads leave each only a few blocks, which then take several items in a row.
	shape := geometry(32, 32, 64, device.FP8, device.FP8)
	s.tryAttention(shape, 16, 0, span{0, pick(s, 1000, 260)})
	// A chunk late in a prompt has its keys split, and a window cuts them off at both ends.
	shape = geometry(8, 1, 128, device.FP8, device.FP8)
	s.tryAttention(shape, 32, 0, span{pick(s, 3000, 400), 260})
	shape.Window = 150
	s.tryAttention(shape, 32, 0, span{333, 260}, span{500, 1})
}

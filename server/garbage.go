package server

import (
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// spareGarbage is never worth a collection of our own.
const spareGarbage = 32 << 20

var collecting sync.Mutex

// limitGarbage collects if the heap, with the bytes that are about to be allocated, has grown by an eighth. Left alone,
// Go waits until it has doubled, and long bodies make garbage so fast that a queue of them would take twice its size.
// Lowering GOGC would slow all other work too, and is for the program to decide.
func limitGarbage(coming int) {
	if !collecting.TryLock() {
		return
	}
	defer collecting.Unlock()
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	live, all := heap[0].Value.Uint64(), heap[1].Value.Uint64()
	if all+uint64(coming) > live+max(live/8, spareGarbage) {
		debug.FreeOSMemory() // Holes that are too small for the next body would otherwise stay resident.
	}
}

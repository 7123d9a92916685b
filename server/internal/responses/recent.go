package responses

import (
	"sync"

	"hunch/server/internal/wire"
)

// generationBytes bounds each of the two generations of recent items.
const generationBytes = 8 << 20

// recent is a cache of the latest output items, by ids that cannot be guessed. The Vercel AI SDK, unless told that
// nothing is stored, sends back a reply's text as a mere reference to its item. The zero value is ready to use.
type recent struct {
	mu sync.Mutex
	// When the newer is full it replaces the older. An item that is found there moves up.
	newer, older map[string]wire.Value
	bytes        int
}

func (r *recent) add(id string, item wire.Value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keep(id, item)
}

// find returns nil for an item that is not there.
func (r *recent) find(id string) wire.Value {
	r.mu.Lock()
	defer r.mu.Unlock()
	item := r.newer[id]
	if item == nil {
		item = r.older[id]
		r.keep(id, item)
	}
	return item
}

func (r *recent) keep(id string, item wire.Value) {
	if item == nil || len(item) > maxRecalledBytes {
		return
	}
	const entryBytes = 128 // the id, and the map's part
	size := entryBytes + cap(item)
	if r.bytes += size; r.newer == nil || r.bytes > generationBytes {
		r.older, r.newer, r.bytes = r.newer, map[string]wire.Value{}, size
	}
	r.newer[id] = item
}

package device

// Group is a device's part as one of Info.Ranks ranks, each of which holds a slice of one model.
//
// Broadcast, a Partial operation and a Sliced Head are collective: every rank enqueues them in the same order and
// with the same sizes, or the group waits for ever. Between them a rank may do work of its own. They fail a device that
// is alone.
type Group interface {
	// Broadcast enqueues a copy of the first bytes of rank 0's b into every other rank's. It is never recorded.
	Broadcast(b Buffer, bytes int64)
	// Abort ends any wait for other ranks, and fails the group with cause. Unlike all other methods it may be called
	// from any goroutine, at any time.
	Abort(cause error)
}

package job

// Holder is a [Reply] that keeps parts of the request, to repeat them. They count against the limit on the input of all
// open requests.
type Holder interface{ HeldBytes() int }

package engine

// pool hands out the equal, reference-counted blocks of the arena that the target and the draft model share. A block
// that has a key keeps its contents when nobody holds it, until its room is needed.
type pool struct {
	blocks []block
	// free is a stack: the block that was used last is used next, so the arena's untouched part stays untouched.
	free  []int32
	byKey map[prefixKey]int32
	// held counts the blocks with references, and lent those of them that are the draft model's.
	held, lent int
}

type block struct {
	references int32
	draft      bool
	keyed      bool
	key        prefixKey
	// Blocks that have a key and no references form a ring, by the time of their last use. One more element of
	// pool.blocks closes it.
	older, newer int32
}

func newPool(blocks int) *pool {
	p := &pool{blocks: make([]block, blocks+1), free: make([]int32, blocks), byKey: map[prefixKey]int32{}}
	for i := range p.free {
		p.free[i] = int32(blocks - 1 - i)
	}
	p.blocks[blocks].older, p.blocks[blocks].newer = p.ring(), p.ring()
	return p
}

func (p *pool) ring() int32 { return int32(len(p.blocks) - 1) }

func (p *pool) available() int { return int(p.ring()) - p.held }

func (p *pool) usage() float64 { return float64(p.held) / float64(p.ring()) }

// take returns a free block, or else the cached one that has been unused for longest.
func (p *pool) take(draft bool) int32 {
	id := p.blocks[p.ring()].newer
	if last := len(p.free) - 1; last >= 0 {
		id, p.free = p.free[last], p.free[:last]
	} else {
		p.unlink(id)
		delete(p.byKey, p.blocks[id].key)
	}
	p.blocks[id] = block{draft: draft}
	p.retain(id)
	return id
}

// retain adds a reference to a block that was just taken, or has a key.
func (p *pool) retain(id int32) {
	b := &p.blocks[id]
	if b.references++; b.references > 1 {
		return
	}
	p.count(b, 1)
	if b.keyed {
		p.unlink(id)
	}
}

func (p *pool) release(id int32) {
	b := &p.blocks[id]
	if b.references--; b.references > 0 {
		return
	}
	p.count(b, -1)
	if !b.keyed {
		p.free = append(p.free, id)
		return
	}
	b.older, b.newer = p.blocks[p.ring()].older, p.ring()
	p.blocks[b.older].newer, p.blocks[b.newer].older = id, id
}

// name gives a full block its key, unless another already has the same contents.
func (p *pool) name(id int32, key prefixKey) {
	if _, known := p.byKey[key]; !known {
		p.byKey[key], p.blocks[id].key, p.blocks[id].keyed = id, key, true
	}
}

func (p *pool) count(b *block, change int) {
	if p.held += change; b.draft {
		p.lent += change
	}
}

func (p *pool) unlink(id int32) {
	b := &p.blocks[id]
	p.blocks[b.older].newer, p.blocks[b.newer].older = b.newer, b.older
}

// pages is one sequence's part of one model's cache.
type pages struct {
	blockTokens int
	draft       bool
	blocks      []int32
	// valid is the number of leading tokens whose keys and values are in the blocks. Rejected drafts lie past it, and
	// are overwritten. A block that lies wholly before it is never written again, and so can be shared.
	valid int
	// chain is nil without prefix caching.
	chain []prefixKey
}

func (c *pages) capacity() int { return len(c.blocks) * c.blockTokens }

// missing is the number of blocks that c lacks to hold a length.
func (c *pages) missing(tokens int) int {
	if tokens <= c.capacity() {
		return 0
	}
	return blocksFor(tokens, c.blockTokens) - len(c.blocks)
}

// grow makes c hold a length. The pool must have the missing blocks.
func (c *pages) grow(from *pool, tokens int) {
	for c.capacity() < tokens {
		c.blocks = append(c.blocks, from.take(c.draft))
	}
}

// trim returns the blocks that a length does not need. It goes from the end, so a cached text loses its end first.
func (c *pages) trim(to *pool, tokens int) {
	for len(c.blocks) > 0 && c.capacity()-c.blockTokens >= tokens {
		to.release(c.blocks[len(c.blocks)-1])
		c.blocks = c.blocks[:len(c.blocks)-1]
	}
	c.valid = min(c.valid, tokens)
}

func blocksFor(tokens, blockTokens int) int { return (tokens + blockTokens - 1) / blockTokens }

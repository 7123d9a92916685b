package engine

// pool hands out the equal, reference-counted blocks of the arena that the target and the draft model share.
type pool struct {
	references []int32
	// free is a stack: the block that was used last is used next, so the arena's untouched part stays untouched.
	free []int32
}

func newPool(blocks int) *pool {
	p := &pool{references: make([]int32, blocks), free: make([]int32, blocks)}
	for i := range p.free {
		p.free[i] = int32(blocks - 1 - i)
	}
	return p
}

func (p *pool) available() int { return len(p.free) }

func (p *pool) usage() float64 { return 1 - float64(len(p.free))/float64(len(p.references)) }

func (p *pool) take() int32 {
	block := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	p.references[block]++
	return block
}

func (p *pool) release(block int32) {
	p.references[block]--
	if p.references[block] == 0 {
		p.free = append(p.free, block)
	}
}

// pages is one sequence's part of one model's cache.
type pages struct {
	blockTokens int
	blocks      []int32
	// valid is the number of leading tokens whose keys and values are in the blocks. Rejected drafts lie past it, and
	// are overwritten.
	valid int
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
		c.blocks = append(c.blocks, from.take())
	}
}

// trim returns the blocks that a length does not need.
func (c *pages) trim(to *pool, tokens int) {
	for len(c.blocks) > 0 && c.capacity()-c.blockTokens >= tokens {
		to.release(c.blocks[len(c.blocks)-1])
		c.blocks = c.blocks[:len(c.blocks)-1]
	}
	c.valid = min(c.valid, tokens)
}

func blocksFor(tokens, blockTokens int) int { return (tokens + blockTokens - 1) / blockTokens }

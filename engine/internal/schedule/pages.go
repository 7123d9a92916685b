package schedule

import "hunch/internal/device"

// owner is whose keys and values a block holds.
type owner uint8

const (
	target  owner = iota
	sliding       // the target's sliding layers, if they have blocks of their own
	drafter
)

// pages is one sequence's part of one model's cache.
type pages struct {
	// blockTokens is 0 for a drafter that has no cache, and for the sliding layers of a target that has none.
	blockTokens int
	owner       owner
	// ahead is the number of tokens after a block that its contents depend on.
	ahead int
	// blocks follow so many dropped ones, which have left the window of sliding layers.
	dropped int
	blocks  []int32
	// valid is the number of leading tokens whose keys and values are in the blocks. Rejected drafts lie past it, and
	// are overwritten. A block that lies wholly before it is never written again, and so can be shared.
	valid int
	// chain is nil if the sequence shares no blocks.
	chain *chain
}

func (c *pages) capacity() int { return (c.dropped + len(c.blocks)) * c.blockTokens }

// missing is the number of blocks that c lacks to hold a length.
func (c *pages) missing(tokens int) int {
	if tokens <= c.capacity() {
		return 0
	}
	return device.BlocksFor(tokens, c.blockTokens) - c.dropped - len(c.blocks)
}

// grow makes c hold a length. The pool must have the missing blocks.
func (c *pages) grow(from *pool, tokens int) {
	for c.capacity() < tokens {
		c.blocks = append(c.blocks, from.take(c.owner == drafter))
	}
}

// trim returns the blocks that a length does not need. It goes from the end, so a cached text loses its end first.
func (c *pages) trim(to *pool, tokens int) {
	for len(c.blocks) > 0 && c.capacity()-c.blockTokens >= tokens {
		to.release(c.blocks[len(c.blocks)-1])
		c.blocks = c.blocks[:len(c.blocks)-1]
	}
	if c.valid = min(c.valid, tokens); tokens == 0 {
		c.dropped = 0
	}
}

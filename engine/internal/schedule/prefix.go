package schedule

import (
	"crypto/sha256"
	"fmt"

	"hunch/internal/device"
	"hunch/internal/tokens"
)

// prefixKey names a full block by its owner, a salt and every token that it depends on. The hash is a cryptographic
// one, because a collision would give one caller the cache of another.
type prefixKey [sha256.Size]byte

// chain has the keys of a sequence's blocks, as far as they have been asked for. Those of the blocks that lie within
// its prompt are shared with the prompt's other continuations.
type chain struct {
	salt   *prefixKey
	prompt *[]prefixKey
	output []prefixKey
}

// key returns the key of block i, whose tokens the text must have, and those ahead.
func (c *pages) key(text tokens.Text, i int) prefixKey {
	keys, first := c.chain.prompt, 0
	if inPrompt := (len(text.Prompt) - c.ahead) / c.blockTokens; i >= inPrompt {
		keys, first = &c.chain.output, inPrompt
	}
	for next := first + len(*keys); next <= i; next++ {
		var before prefixKey
		if next > 0 {
			before = c.key(text, next-1)
		} else {
			before = sha256.Sum256(fmt.Append(nil, c.owner, *c.chain.salt))
		}
		block := make([]int32, c.blockTokens+c.ahead)
		text.Copy(block, next*c.blockTokens)
		*keys = append(*keys, sha256.Sum256(append(before[:], device.Bytes(block)...)))
	}
	return (*keys)[i-first]
}

// find returns block i of a text, if the pool has it and it lies within the first reusable tokens.
func (c *pages) find(in *pool, text tokens.Text, i, reusable int) (id int32, found bool) {
	if c.chain != nil && (i+1)*c.blockTokens <= reusable {
		id, found = in.byKey[c.key(text, i)]
	}
	return id, found
}

// cached counts the consecutive blocks from first on that c could adopt, and those of them that some sequence holds.
func (c *pages) cached(in *pool, text tokens.Text, first, reusable int) (found, held int) {
	for ; ; found++ {
		id, ok := c.find(in, text, first+found, reusable)
		if !ok {
			return found, held
		}
		held += int(min(in.blocks[id].references, 1))
	}
}

// adopt extends the valid part of c by the blocks that the pool has.
func (c *pages) adopt(from *pool, text tokens.Text, reusable int) {
	for i := c.valid / c.blockTokens; ; i++ {
		id, ok := c.find(from, text, i, reusable)
		if !ok {
			return
		}
		c.trim(from, i*c.blockTokens)
		from.retain(id)
		c.blocks, c.valid = append(c.blocks, id), (i+1)*c.blockTokens
	}
}

// extend raises the valid length, and offers the blocks that this fills to other sequences.
func (c *pages) extend(to *pool, text tokens.Text, valid int) {
	for i := c.valid / c.blockTokens; c.chain != nil && i < valid/c.blockTokens; i++ {
		to.name(c.blocks[i-c.dropped], c.key(text, i))
	}
	c.valid = valid
}

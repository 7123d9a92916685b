package engine

import (
	"crypto/sha256"

	"hunch/internal/device"
)

// prefixKey names a full block by its model, a salt and every token up to its end. The hash is a cryptographic one,
// because a collision would give one caller the cache of another.
type prefixKey [sha256.Size]byte

// cachePrefixes makes a sequence share blocks with others of the same salt.
func (s *sequence) cachePrefixes(salt string) {
	s.target.chain = []prefixKey{sha256.Sum256([]byte("target:" + salt))}
	s.draft.chain = []prefixKey{sha256.Sum256([]byte("draft:" + salt))}
}

// key returns the key of block i, which tokens must fill.
func (c *pages) key(tokens []int32, i int) prefixKey {
	for next := len(c.chain) - 1; next <= i; next++ {
		hash := sha256.New()
		hash.Write(c.chain[next][:])
		hash.Write(device.Bytes(tokens[next*c.blockTokens:][:c.blockTokens]))
		c.chain = append(c.chain, prefixKey(hash.Sum(make([]byte, 0, sha256.Size))))
	}
	return c.chain[i+1]
}

// shareable is the number of leading blocks that may come from the pool. The last token is always computed, because
// its row yields the next.
func (c *pages) shareable(tokens []int32) int {
	if c.chain == nil {
		return 0
	}
	return (len(tokens) - 1) / c.blockTokens
}

// cached counts the leading blocks of tokens that the pool has, and those of them that some sequence holds.
func (c *pages) cached(in *pool, tokens []int32) (found, held int) {
	for ; found < c.shareable(tokens); found++ {
		id, ok := in.byKey[c.key(tokens, found)]
		if !ok {
			break
		}
		held += int(min(in.blocks[id].references, 1))
	}
	return found, held
}

// adopt extends the valid part of c by the blocks that the pool has.
func (c *pages) adopt(from *pool, tokens []int32) {
	for i := c.valid / c.blockTokens; i < c.shareable(tokens); i++ {
		id, ok := from.byKey[c.key(tokens, i)]
		if !ok {
			return
		}
		c.trim(from, i*c.blockTokens)
		from.retain(id)
		c.blocks, c.valid = append(c.blocks, id), (i+1)*c.blockTokens
	}
}

// extend raises the valid length, and offers the blocks that this fills to other sequences.
func (c *pages) extend(to *pool, tokens []int32, valid int) {
	for i := c.valid / c.blockTokens; c.chain != nil && i < valid/c.blockTokens; i++ {
		to.name(c.blocks[i], c.key(tokens, i))
	}
	c.valid = valid
}

// computing reports whether another sequence of the plan is about to fill seq's block i. Waiting a step for it
// is cheaper than computing it twice.
func (p *plan) computing(seq *sequence, i int) bool {
	if i >= seq.target.shareable(seq.tokens) {
		return false
	}
	for j := range p.work {
		other := p.work[j].sequence
		pending := other.target.valid/other.target.blockTokens <= i && i < other.target.shareable(other.tokens)
		if pending && other.target.key(other.tokens, i) == seq.target.key(seq.tokens, i) {
			return true
		}
	}
	return false
}

package conformance

import (
	"bytes"
	"fmt"
	"strings"

	"hunch/internal/device"
)

func geometry(queryHeads, kvHeads, headSize int, keys, values device.DType) device.CacheShape {
	return device.CacheShape{
		Layers: 1, QueryHeads: queryHeads, KVHeads: kvHeads, HeadSize: headSize, Keys: keys, Values: values,
	}
}

var cacheTypes = [][2]device.DType{{device.FP8, device.FP8}, {device.F16, device.FP8}, {device.F16, device.F16}}

// entry is what the cache holds for one token of one layer, as [KVHeads × HeadSize].
type entry struct {
	keys, values []bounded
}

type place struct{ layer, block, offset int }

// arena is a device's cache, and the host's account of what has been stored in it.
type arena struct {
	*suite
	device.Cache
	// The blocks in use are a window of the arena. They start out poisoned and are handed out in a random order.
	firstBlock, blocks int
	free               []int
	entries            map[place]*entry // nil for a token that is not finite
	// lodged counts the bytes of a block, after this cache's, that another uses.
	lodged int
}

// newArena makes room for blocks, after skipped bytes that nothing touches.
func (s *suite) newArena(shape device.CacheShape, blockTokens, blocks int, skipped int64) *arena {
	// Blocks are larger than their tokens need, as when they are sized for another model.
	blockBytes := int64(blockTokens)*shape.TokenBytes() + 3*device.BlockAlignment
	a := &arena{
		suite: s, firstBlock: int((skipped + blockBytes - 1) / blockBytes), blocks: blocks,
		free: s.random.Perm(blocks), entries: map[place]*entry{},
	}
	a.Cache = device.Cache{
		CacheShape: shape, BlockTokens: blockTokens, BlockBytes: blockBytes,
		Arena: s.alloc(int64(a.firstBlock+blocks) * blockBytes),
	}
	s.dev.Write(a.Arena, int64(a.firstBlock)*blockBytes, poison(blocks*int(blockBytes)))
	return a
}

func (a *arena) String() string {
	name := fmt.Sprintf("%d/%d×%d %v/%v blocks of %d", a.QueryHeads, a.KVHeads, a.HeadSize, a.Keys, a.Values,
		a.BlockTokens)
	if a.Window > 0 {
		name += fmt.Sprintf(" window %d", a.Window)
	}
	return name
}

// span is a sequence's part of a batch.
type span struct{ start, count int }

// sequences gives each span blocks of its own.
func (a *arena) sequences(spans ...span) []device.Sequence {
	sequences := make([]device.Sequence, len(spans))
	for i, span := range spans {
		needed := a.BlocksFor(span.start + span.count)
		blocks := make([]int32, needed, needed+1)
		for j := range blocks {
			blocks[j] = int32(a.firstBlock + a.free[j])
		}
		a.free = a.free[needed:]
		sequences[i] = device.Sequence{
			Start: span.start, Count: span.count, Slot: a.random.IntN(tokenSlots - span.count),
			Blocks: append(blocks, -1), // a spare entry, which must be ignored
		}
	}
	return sequences
}

// blocksFor is the room that sequences needs.
func blocksFor(blockTokens int, spans ...span) int {
	blocks := 0
	for _, span := range spans {
		blocks += (span.start + span.count + blockTokens - 1) / blockTokens
	}
	return blocks
}

func (a *arena) batch(padding int, sequences ...device.Sequence) device.Batch {
	b := device.Batch{Cache: a.Cache, Sequences: sequences}
	b.Rows = b.LiveRows() + padding
	return b
}

func (a *arena) place(layer int, sequence device.Sequence, position int) place {
	return place{layer, int(sequence.Blocks[position/a.BlockTokens]), position % a.BlockTokens}
}

// context returns a sequence's entries up to the first that is not finite.
func (a *arena) context(layer int, sequence device.Sequence) []*entry {
	var entries []*entry
	for position := range sequence.Start + sequence.Count {
		e := a.entries[a.place(layer, sequence, position)]
		if e == nil {
			break
		}
		entries = append(entries, e)
	}
	return entries
}

func (a *arena) snapshot(name string) []byte {
	return a.download(name, a.Arena, int64(a.firstBlock)*a.BlockBytes, a.blocks*int(a.BlockBytes))
}

// audit checks what can be said without knowing the layout: a block changes only if it gets tokens, by no more bytes
// than they take in one layer, and never past the room of its tokens.
func (a *arena) audit(name string, layer int, b device.Batch, before []byte) {
	tokens, finite := make([]int, a.blocks), make([]bool, a.blocks)
	for _, sequence := range b.Sequences {
		for i := range sequence.Count {
			p := a.place(layer, sequence, sequence.Start+i)
			tokens[p.block-a.firstBlock]++
			finite[p.block-a.firstBlock] = finite[p.block-a.firstBlock] || a.entries[p] != nil
		}
	}
	after, size := a.snapshot(name), int(a.BlockBytes)
	used := int(a.Offset) + a.BlockTokens*int(a.TokenBytes()) + a.lodged
	for block := range a.blocks {
		was, is := before[block*size:][:size], after[block*size:][:size]
		changed := 0
		if !bytes.Equal(was, is) {
			for i := range is {
				if was[i] != is[i] {
					changed++
				}
			}
		}
		allowed := tokens[block] * int(a.TokenBytes()) / a.Layers
		if changed > allowed || changed == 0 && finite[block] || !poisoned(is[used:]) {
			a.fail(name, fmt.Sprintf("block %d got %d tokens (%d bytes), and %d bytes changed (spare end intact: %t)",
				a.firstBlock+block, tokens[block], allowed, changed, poisoned(is[used:])))
			return
		}
	}
}

// describe names a batch by its sequences' start+count.
func describe(b device.Batch) string {
	const shown = 8
	var spans []string
	for _, sequence := range b.Sequences[:min(shown, len(b.Sequences))] {
		spans = append(spans, fmt.Sprintf("%d+%d", sequence.Start, sequence.Count))
	}
	if len(b.Sequences) > shown {
		spans = append(spans, fmt.Sprintf("… %d sequences", len(b.Sequences)))
	}
	return fmt.Sprintf("[%s] in %d rows", strings.Join(spans, " "), b.Rows)
}

package schedule

const (
	// While old prefixes are being reused, the drafter displaces them from at most one in drafterShare of the blocks,
	// or from as many as one running sequence needs.
	drafterShare = 8
	// Old prefixes count as unused once none was found while the cache turned over this many times.
	unusedTurnovers = 2
)

// pool hands out the equal, reference-counted blocks of the arena that the target and the drafter share. A block that
// has a key keeps its contents when nobody holds it, until its room is needed.
type pool struct {
	// blocks has two elements past size, which close the rings.
	blocks []block
	size   int
	// free is a stack: the block that was used last is used next, so the arena's untouched part stays untouched.
	free  []int32
	byKey map[prefixKey]int32
	// held counts the blocks with references, and lent those of them that are the drafter's.
	held, lent int
	// oneDraft is the most that the drafter needs for one running sequence.
	oneDraft int
	// prefixes counts the target's blocks that only their key keeps. The clock ticks when a block becomes one, and
	// reusedAt is when one of their older half was last wanted again.
	prefixes        int
	clock, reusedAt int
}

type block struct {
	references int32
	draft      bool
	keyed      bool
	key        prefixKey
	// Each model's blocks that have a key and no references form a ring, by the time at which they were released.
	older, newer int32
	releasedAt   int
}

func newPool(size int) *pool {
	p := &pool{blocks: make([]block, size+2), size: size, free: make([]int32, size), byKey: map[prefixKey]int32{}}
	for i := range p.free {
		p.free[i] = int32(size - 1 - i)
	}
	for _, ring := range []int32{p.ring(false), p.ring(true)} {
		p.blocks[ring].older, p.blocks[ring].newer = ring, ring
	}
	return p
}

func (p *pool) ring(draft bool) int32 {
	if draft {
		return int32(p.size + 1)
	}
	return int32(p.size)
}

func (p *pool) available() int { return p.size - p.held }

// allowance is the number of blocks that the drafter may still hold at the cost of the target's prefixes.
func (p *pool) allowance() int {
	if p.clock-p.reusedAt > unusedTurnovers*p.size {
		return p.size
	}
	return max(p.size/drafterShare, p.oneDraft) - p.lent
}

// drafterRoom is the number of blocks that the drafter can take.
func (p *pool) drafterRoom() int {
	return max(p.available()-p.prefixes, min(p.available(), p.allowance()))
}

// targetRoom is the number that the target can take, before it should have the drafter give some back.
func (p *pool) targetRoom() int {
	if p.allowance() < 0 {
		return p.available() - p.prefixes
	}
	return p.available()
}

// take returns a free block, or else the cached one that has been unused for longest. The drafter's go first: they cost
// a fraction of the target's to compute again.
func (p *pool) take(draft bool) (id int32) {
	if last := len(p.free) - 1; last >= 0 {
		id, p.free = p.free[last], p.free[:last]
	} else {
		id = p.blocks[p.ring(p.available() > p.prefixes)].newer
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
	if p.count(b, 1); !b.keyed {
		return
	}
	if !b.draft && 2*(p.clock-b.releasedAt) >= p.prefixes {
		p.reusedAt = p.clock
	}
	p.unlink(id)
}

func (p *pool) release(id int32) {
	b := &p.blocks[id]
	if b.references--; b.references > 0 {
		return
	}
	if p.count(b, -1); !b.keyed {
		p.free = append(p.free, id)
		return
	}
	ring := p.ring(b.draft)
	b.older, b.newer, b.releasedAt = p.blocks[ring].older, ring, p.clock
	p.blocks[b.older].newer, p.blocks[b.newer].older = id, id
	if !b.draft {
		p.prefixes, p.clock = p.prefixes+1, p.clock+1
	}
}

// name gives a full block its key, unless another already has the same contents.
func (p *pool) name(id int32, key prefixKey) {
	if _, known := p.byKey[key]; !known {
		p.byKey[key], p.blocks[id].key, p.blocks[id].keyed = id, key, true
	}
}

// unname takes away a key, if a block has it.
func (p *pool) unname(key prefixKey) {
	id, known := p.byKey[key]
	if !known {
		return
	}
	delete(p.byKey, key)
	if p.blocks[id].keyed = false; p.blocks[id].references == 0 {
		p.unlink(id)
		p.free = append(p.free, id)
	}
}

// renew makes a cached block the last to go.
func (p *pool) renew(id int32) {
	reusedAt := p.reusedAt
	p.retain(id)
	p.release(id)
	p.reusedAt = reusedAt
}

// fill takes blocks for the target until a table has so many, and cut releases those past so many.
func (p *pool) fill(table []int32, count int) []int32 {
	for len(table) < count {
		table = append(table, p.take(false))
	}
	return table
}

func (p *pool) cut(table []int32, count int) []int32 {
	for ; len(table) > count; table = table[:len(table)-1] {
		p.release(table[len(table)-1])
	}
	return table
}

// forget takes away every key. A block that is held stays its holders', and is free once they release it.
func (p *pool) forget() {
	for id := range int32(p.size) {
		b := &p.blocks[id]
		if b.keyed && b.references == 0 {
			p.unlink(id)
			p.free = append(p.free, id)
		}
		b.keyed = false
	}
	clear(p.byKey)
}

func (p *pool) count(b *block, change int) {
	if p.held += change; b.draft {
		p.lent += change
	}
}

func (p *pool) unlink(id int32) {
	b := &p.blocks[id]
	p.blocks[b.older].newer, p.blocks[b.newer].older = b.newer, b.older
	if !b.draft {
		p.prefixes--
	}
}

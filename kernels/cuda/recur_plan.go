package cuda

import (
	"slices"

	"hunch/internal/device"
)

// Sizes that the kernels fix. recur_params.h gives their reasons, and recur.go holds the two in step.
const (
	chunkTokens = 32
	mixerBytes  = 4*chunkTokens + 16
	maxStops    = device.MaxSaves + 1
)

// These four are RecurPlan and the structs of the same names in recur_params.h.
type (
	recurHeader struct{ steps, prompts, chunks, chunkOffset, arrivalOffset int32 }
	stop        struct{ position, table int32 }
	stretch     struct {
		first, start, committed, end, row, from, inputs, resumes, stopCount int32
		stops                                                               [maxStops]stop
	}
	chunk struct{ prompt, position, tokens int32 }
)

// shortestPrompt is where chunks overtake single tokens, once their kernels are launched anyway.
const shortestPrompt = 16

// takesChunks reports whether a pass has the kernels for prompts. Most short ones would only pay for their launches,
// and chunks would make a row's bits depend on the cut.
func (h hardware) takesChunks(rows int) bool { return h.orderRows(rows) > 2*chunkTokens }

// recurPlan turns a batch into the buffer that the recurrent layers read. It keeps its slices from step to step.
type recurPlan struct {
	steps, prompts []stretch
	chunks         []chunk
	tables, words  []int32
}

// pack returns the batch's buffer, which is valid until the next call.
func (p *recurPlan) pack(b device.Batch, h hardware) []int32 {
	p.steps, p.prompts, p.chunks, p.tables = p.steps[:0], p.prompts[:0], p.chunks[:0], p.tables[:0]
	row, paging := 0, b.Cache.Paging()
	for _, s := range b.Sequences {
		p.divide(p.wholeStretch(s, row, paging), h.takesChunks(b.Rows))
		row += s.Count
	}
	longestFirst := func(a, b stretch) int { return int(b.end - b.first - (a.end - a.first)) }
	slices.SortStableFunc(p.steps, longestFirst)
	slices.SortStableFunc(p.prompts, longestFirst)
	p.cutPrompts()

	header := recurHeader{steps: int32(len(p.steps)), prompts: int32(len(p.prompts)), chunks: int32(len(p.chunks))}
	header.chunkOffset = int32(wordsOf[recurHeader](1) + wordsOf[stretch](len(p.steps)+len(p.prompts)))
	header.arrivalOffset = header.chunkOffset + int32(wordsOf[chunk](len(p.chunks)))
	arrivals := len(p.steps) * b.Cache.State.KeyHeads

	p.words = appendWords(p.words[:0], header)
	for _, stretches := range [][]stretch{p.steps, p.prompts} {
		for i := range stretches {
			stretches[i].moveTables(header.arrivalOffset + int32(arrivals))
		}
		p.words = appendWords(p.words, stretches...)
	}
	p.words = appendWords(p.words, p.chunks...)
	p.words = append(p.words, make([]int32, arrivals)...)
	p.words = append(p.words, p.tables...)
	return p.words
}

func (p *recurPlan) addTable(blocks []int32) int32 {
	p.tables = append(p.tables, blocks...)
	return int32(len(p.tables) - len(blocks))
}

func (p *recurPlan) wholeStretch(s device.Sequence, row int, paging device.Paging) stretch {
	t, own := s.State, p.addTable(s.State.Blocks[:paging.State()])
	whole := stretch{
		first: int32(s.Start - t.Accepted), start: int32(s.Start),
		committed: int32(s.Start + s.Count - t.Pending), end: int32(s.Start + s.Count), row: int32(row),
		from: own, inputs: p.addTable(t.Inputs[:paging.Inputs(max(t.Accepted, t.Pending))]),
		stopCount: int32(len(t.Saves) + 1),
	}
	if len(t.From) > 0 {
		whole.from = p.addTable(t.From[:paging.State()])
	}
	for i, save := range t.Saves {
		whole.stops[i] = stop{int32(save.Position), p.addTable(save.Blocks[:paging.State()])}
	}
	whole.stops[len(t.Saves)] = stop{whole.committed, own}
	return whole
}

// divide makes a prompt of a sequence's committed rows, if they are many. Its pending ones then follow as a step.
func (p *recurPlan) divide(s stretch, takesChunks bool) {
	if !takesChunks || s.first < s.start || s.committed-s.start < shortestPrompt {
		p.steps = append(p.steps, s)
		return
	}
	if at := s.committed; at < s.end {
		p.steps = append(p.steps, stretch{
			first: at, start: at, committed: at, end: s.end, row: s.row + at - s.start,
			from: s.stops[s.stopCount-1].table, inputs: s.inputs, resumes: 1,
		})
	}
	s.end = s.committed
	p.prompts = append(p.prompts, s)
}

// cutPrompts ends a chunk at every stop.
func (p *recurPlan) cutPrompts() {
	for i, s := range p.prompts {
		position := s.start
		for _, next := range s.stops[:s.stopCount] {
			for position < next.position {
				tokens := min(chunkTokens, next.position-position)
				p.chunks = append(p.chunks, chunk{int32(i), position, tokens})
				position += tokens
			}
		}
	}
}

func (s *stretch) moveTables(offset int32) {
	s.from, s.inputs = s.from+offset, s.inputs+offset
	for i := range s.stopCount {
		s.stops[i].table += offset
	}
}

// mostStateHeads bounds the value heads, and so the key heads. The smallest has 32 values, 32 of z, and b and a.
func mostStateHeads(l device.Limits) int { return l.RecurrentWidth / (2*32 + 2) }

// recurPlanBytes is room for the plan of any batch within l. Every stretch and every chunk has a row of its own.
func recurPlanBytes(l device.Limits) int64 {
	if l.RecurrentWidth == 0 {
		return 0
	}
	rowWords := wordsOf[stretch](1) + wordsOf[chunk](1) + mostStateHeads(l)
	return 4 * int64(wordsOf[recurHeader](1)+l.Rows*rowWords+l.Blocks)
}

// chunksBytes is room for the channels of every row in fp16, followed by its mixers.
func (h hardware) chunksBytes(l device.Limits) int64 {
	if !h.takesChunks(l.Rows) {
		return 0
	}
	const notChannels = 32 + 2 // of a value head's outputs, at least
	return int64(l.Rows) * int64(2*l.RecurrentWidth+mostStateHeads(l)*(mixerBytes-2*notChannels))
}

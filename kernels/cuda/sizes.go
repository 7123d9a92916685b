package cuda

import "hunch/internal/device"

// footprint is what an allocation takes: the driver gives large ones whole 2 MiB pages.
func footprint(bytes int64) int64 {
	const page = 2 << 20
	if bytes < page/2 {
		return roundUp(bytes, 512)
	}
	return roundUp(bytes, page)
}

func (hardware) MatrixBytes(s device.MatrixShape) int64 { return footprint(storedBytes(s)) }

func (hardware) StackBytes(s device.StackShape) int64 {
	return footprint(int64(s.Count) * expertLayoutOf(s.MatrixShape).bytes)
}

func storedBytes(s device.MatrixShape) int64 {
	if s.Quantised() {
		return partsOf(s).end
	}
	return int64(s.In) * int64(s.Out) * 2
}

// unpacks reports whether to write quantised weights out as fp16 for cuBLAS, which without wgmma overtakes ours.
func (h hardware) unpacks(rows int) bool { return !h.hopper && h.orderRows(rows) > 384 }

// unpackedBytes is room for a slice of any matrix that is still large enough for cuBLAS to fill the card.
func (h hardware) unpackedBytes(l device.Limits) int64 {
	if !h.unpacks(max(l.Rows, l.LogitRows)) {
		return 0
	}
	tileBytes := int64(tileOutputs * l.Width * 2)
	return min(int64(ceilDiv(l.Width, tileOutputs)), max(1, (512<<20)/tileBytes)) * tileBytes
}

// scratch is the memory that operations use between their own kernels, as addresses or as sizes.
type scratch[T any] struct {
	batch     T // what batchPlan packs
	sums      T // of the latest product
	partials  T // of attention over split keys
	gathered  T // the rows that reach the head
	reordered T // activations in the order of a matrix's inputs
	narrowed  T // activations in FP8
	rowScales T // of those
	shared    T // what ranks sum or gather
	unpacked  T // quantised weights as fp16, for cuBLAS

	judgements T // of a Sample's checks

	scores  T // of a router
	groups  T // these three are a Grouping of expert_params.h
	places  T
	sources T
	inner   T // the experts' gated activations

	recurPlan T // what recurPlan packs
	gates     T // b and a of a recurrent layer
	chunks    T // what its prompts leave between their two kernels
}

func (s *scratch[T]) parts() []*T {
	return []*T{
		&s.batch, &s.sums, &s.partials, &s.gathered, &s.reordered, &s.narrowed, &s.rowScales,
		&s.shared, &s.unpacked, &s.judgements, &s.scores, &s.groups, &s.places, &s.sources, &s.inner,
		&s.recurPlan, &s.gates, &s.chunks,
	}
}

func (h hardware) scratchSizes(l device.Limits, shared int64) *scratch[int64] {
	rows := max(l.Rows, l.LogitRows)
	choices := int64(l.Rows) * int64(l.ActiveExperts)
	chosen := func(width int) int64 { return choices * int64(min(width, l.ExpertWidth)) }
	blockRows, scaledRows := maxBlockRows, int64(0)
	if l.FP8Width > 0 {
		blockRows, scaledRows = maxFP8BlockRows, max(int64(l.Rows+maxFP8BlockRows), choices)
	}
	headSums := h.sumsBytes(min(l.LogitRows, maxBlockRows), l.Vocabulary, maxBlockRows)
	return &scratch[int64]{
		batch:     h.batchBytes(l),
		sums:      max(h.sumsBytes(rows, l.Width, blockRows), headSums, chosen(l.Width)*4),
		partials:  h.partialBytes(),
		gathered:  int64(l.LogitRows) * int64(l.Width) * 2,
		reordered: max(int64(rows)*int64(l.ReorderedWidth), chosen(l.ReorderedWidth)) * 2,
		narrowed:  max(int64(l.Rows)*int64(l.FP8Width), chosen(l.FP8Width)),
		rowScales: 4 * scaledRows,
		shared:    shared,
		unpacked:  h.unpackedBytes(l),

		judgements: int64(l.LogitRows) * judgementBytes,

		scores:  int64(l.Rows) * int64(l.Experts) * 4,
		groups:  choices * groupRecordBytes,
		places:  choices * 4,
		sources: choices * 4,
		inner:   chosen(l.Width) * 2,

		recurPlan: recurPlanBytes(l),
		gates:     int64(l.Rows) * int64(2*mostStateHeads(l)) * 4,
		chunks:    h.chunksBytes(l),
	}
}

func (h hardware) scratchBytes(l device.Limits, shared int64) (total int64) {
	for _, bytes := range h.scratchSizes(l, shared).parts() {
		total += footprint(*bytes)
	}
	return total
}

package device

import (
	"strings"
	"testing"
)

type sized int64

func (s sized) Bytes() int64 { return int64(s) }

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestTokenBytes(t *testing.T) {
	shape := CacheShape{Layers: 80, QueryHeads: 64, KVHeads: 8, HeadSize: 128}
	for types, want := range map[[2]DType]int64{{FP8, FP8}: 163_840, {F16, FP8}: 245_760, {F16, F16}: 327_680} {
		if shape.Keys, shape.Values = types[0], types[1]; shape.TokenBytes() != want || shape.Check() != nil {
			t.Errorf("%v: %d bytes and error %v, want %d", types, shape.TokenBytes(), shape.Check(), want)
		}
	}
}

func TestBatchCheck(t *testing.T) {
	limits, two := Limits{Rows: 8, Blocks: 3, QueryWidth: 256}, []int32{1, 2}
	for name, c := range map[string]struct {
		change func(*Batch)
		want   string
	}{
		"at every limit":        {func(*Batch) {}, ""},
		"padded":                {func(b *Batch) { b.Sequences[0].Count = 1 }, ""},
		"a spare table entry":   {func(b *Batch) { b.Sequences[1].Blocks = []int32{1, -1} }, ""},
		"a block past the end":  {func(b *Batch) { b.Sequences[0].Blocks[1] = 4 }, "block 4 of an arena of 4"},
		"a negative block":      {func(b *Batch) { b.Sequences[1].Blocks[0] = -1 }, "sequence 1 names block -1"},
		"a token with no block": {func(b *Batch) { b.Sequences[1].Start++ }, "sequence 1 has 2 tokens"},
		"no new token":          {func(b *Batch) { b.Sequences[1].Count = 0 }, "sequence 1 has 0 tokens"},
		"a negative start":      {func(b *Batch) { b.Sequences[0].Start = -1 }, "position -1"},
		"a negative slot":       {func(b *Batch) { b.Sequences[0].Slot = -1 }, "slot -1"},
		"no sequence":           {func(b *Batch) { b.Sequences = nil }, "outside the limits"},
		"more tokens than rows": {func(b *Batch) { b.Rows-- }, "8 tokens in 7 rows"},
		"too many rows":         {func(b *Batch) { b.Rows++ }, "in 9 rows"},
		"too many blocks":       {func(b *Batch) { b.Sequences[1].Start, b.Sequences[1].Blocks = 16, two }, "4 blocks"},
		"too many query heads":  {func(b *Batch) { b.Cache.QueryHeads = 6 }, "outside the limits"},
		"too wide a head": {func(b *Batch) {
			b.Cache.QueryHeads, b.Cache.KVHeads, b.Cache.HeadSize = 1, 1, 256
			b.Cache.BlockBytes, b.Cache.Arena = 8192, sized(4*8192)
		}, "outside the limits"},
		"no arena":           {func(b *Batch) { b.Cache.Arena = nil }, "cannot hold"},
		"half a tile":        {func(b *Batch) { b.Cache.BlockTokens = 8 }, "cannot hold 8 tokens"},
		"a small block":      {func(b *Batch) { b.Cache.BlockBytes -= BlockAlignment }, "cannot hold"},
		"an unaligned block": {func(b *Batch) { b.Cache.BlockBytes += 64 }, "cannot hold"},
		"heads of 72":        {func(b *Batch) { b.Cache.HeadSize = 72 }, "size 72"},
		"uneven groups":      {func(b *Batch) { b.Cache.KVHeads = 3 }, "must divide"},
		"no key heads":       {func(b *Batch) { b.Cache.KVHeads = 0 }, "must divide"},
		"only keys in FP8":   {func(b *Batch) { b.Cache.Values = F16 }, "fp8_e4m3 keys and f16 values"},
		"BF16 keys":          {func(b *Batch) { b.Cache.Keys = BF16 }, "bf16 keys"},
	} {
		t.Run(name, func(t *testing.T) {
			b := Batch{
				Rows: 8,
				Sequences: []Sequence{
					{Start: 26, Count: 6, Blocks: []int32{3, 0}}, {Start: 14, Count: 2, Blocks: []int32{1}},
				},
				Cache: Cache{
					CacheShape: CacheShape{Layers: 1, QueryHeads: 4, KVHeads: 2, HeadSize: 64, Keys: FP8, Values: FP8},
					Arena:      sized(5*4096 - 1), BlockBytes: 4096, BlockTokens: 16,
				},
			}
			c.change(&b)
			wantError(t, b.Check(limits), c.want)
		})
	}
}

func TestUnionTakesTheLargerOfEachLimit(t *testing.T) {
	a := Limits{1, 20, 3, 40, 5, 60, 7, 80, 9, 100, 11, 120, 13}
	b := Limits{10, 2, 30, 4, 50, 6, 70, 8, 90, 10, 110, 12, 130}
	want := Limits{10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130}
	if a.Union(b) != want || b.Union(a) != want {
		t.Errorf("got %+v and %+v, want %+v", a.Union(b), b.Union(a), want)
	}
}

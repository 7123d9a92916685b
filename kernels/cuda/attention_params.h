// What params.h is to the other kernels, for those of attention and its cache.
#ifndef HUNCH_ATTENTION_PARAMS_H
#define HUNCH_ATTENTION_PARAMS_H

#include "params.h"

enum {
  ATTEND_THREADS = 128,  // one warpgroup
  ATTEND_QUERIES = 64,   // the height of a wgmma
  ATTEND_KEYS = 64,      // a stage: one cache tile for each warp
  ATTEND_BLOCKS_PER_SM = 3,
  INVARIANT_BLOCKS_PER_SM = 2,  // which leaves registers for a second set of sums
  // Invariant attention cuts contexts into segments: of two stages, the least that repays merging, until there are 16
  // to each doubling of the context, which already gives every multiprocessor one.
  SHORTEST_SEGMENT = 128,
  DOUBLING_SEGMENTS = 16,
  ATTEND_SHARED_PER_DIM = 512,  // bytes for each element of a head: 64 KB at 128, so that three blocks fit in 227 KB
  PREFILL_THREADS = 512,  // four warpgroups, which take all the registers
  PREFILL_QUERIES = 192,
  PREFILL_SHARED_PER_DIM = 1536,  // four widened stages and two of the cache's own: 192 KB at 128

  // A warp's registers hold queries and sums of this many dims. A wider head is cut into slices, for a team of warps.
  SLICE_DIMS = 128,
  SLICED_THREADS = 256,  // as many as can have 255 registers each; a multiprocessor holds one such block
  SLICED_RING_BYTES = 64 << 10,  // a stage in fp16, or two in fp8; Hopper has room for twice that
  SLICED_SCORE_BYTES = 32 << 10,  // every warp's share of a stage's scores: with the ring, under sm_86's 99 KB
};

// A block's worth of queries of one sequence against a range of its keys, for whichever key head the block has.
// Query q of a sequence is head q % group of its new token q / group.
typedef struct {
  int32_t row, start;  // the sequence's first batch row, and that row's position
  int32_t table;       // index of its block table's entry 0 in the batch's words
  int32_t firstHeld;   // the first position that the table has: sliding layers give earlier blocks back
  int32_t firstQuery, queries;
  int32_t firstKey, endKey;
  int32_t partial;  // where its first query's first unfinished result goes; -1 if the range is all the keys
  int32_t next;     // the same worker's next item, or -1
} AttendItem;

// One query whose keys were split over several partial results.
typedef struct {
  int32_t row, head;  // head counts within the group
  int32_t firstPartial, stride, partials;
} MergeItem;

typedef struct {
  DEVICE(uint8_t) layer;  // the arena, advanced to this layer's place in a block
  int64_t blockBytes;
  int32_t blockTiles;
  int32_t queryHeads, kvHeads;
} CacheView;

// What becomes of the heads of one kind, beside their rotation.
typedef struct {
  DEVICE(const float) norm;
  float epsilon, scale;
} HeadParams;

typedef struct {
  DEVICE(const BatchHeader) batch;
  Sums sums;
  CacheView cache;
  DEVICE(const float) bias;
  DEVICE(const float) frequencies;
  DEVICE(uint16_t) queries;
  HeadParams query, key, value;
} RotateParams;

typedef struct {
  DEVICE(const BatchHeader) batch;
  CacheView cache;
  DEVICE(const uint16_t) queries;
  DEVICE(const float) sinks;
  DEVICE(uint16_t) out;
  DEVICE(float) partials;  // [partial, kvHeads, head size + PARTIAL_EXTRA]
  int32_t window;          // above any position if there is none
  float outScale;
  int32_t group;          // query heads for each key head
  uint32_t groupInverse;  // 2^31 / group, rounded up: exact for queries below 2^31 / group
} AttendParams;

enum { PARTIAL_EXTRA = 4 };  // the largest score and the sum of weights, padded to keep rows 16-byte aligned

#endif

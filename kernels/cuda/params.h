// What the host and the kernels agree on: layouts, and one parameter struct for each kernel. Both cgo and nvcc read it.
#ifndef HUNCH_PARAMS_H
#define HUNCH_PARAMS_H

#include <stdint.h>

#ifdef __CUDACC__
#define DEVICE(T) T*
#else
#define DEVICE(T) uint64_t
#endif

enum {
  // A quantised matrix is cut into units of TILE_OUTPUTS x UNIT_INPUTS; unit.cuh draws one. Eight warps of 32
  // outputs read each activation once per 256 weights, which keeps L2 traffic under its limit at any row count.
  TILE_OUTPUTS = 256,
  UNIT_INPUTS = 128,  // the usual group size, so one set of scales a unit
  UNIT_NIBBLE_BYTES = TILE_OUTPUTS * UNIT_INPUTS / 2,
  GROUP_BYTES = TILE_OUTPUTS * 5 / 2,  // a 16-bit scale and a 4-bit zero for each output
  STEP_INPUTS = 16,                    // the depth of an fp16 tensor-core instruction
  FINE_GROUPS = 4,                     // sets of scales in a unit when groups are smaller than it
  FP8_UNIT_BYTES = TILE_OUTPUTS * (UNIT_INPUTS + 2),  // with a 16-bit scale for each output

  PRODUCT_THREADS = 256,  // that multiply; Hopper adds some that only load
  MAX_STAGES = 8,         // of a product's ring: with few rows that leaves room for a block of attention
  ONE_TEAM_ROWS = 32,     // on Hopper a block of so few rows has all of a product's, since memory is the limit
  // Kernels between products stay this small so that they fit on a multiprocessor beside one.
  ROW_THREADS = 256,
  WIDE_ROW_THREADS = 1024,  // the largest block, for work on a whole row that has no cluster
  MAX_CLUSTER = 8,  // the largest cluster that needs no opt-in

  DENSE_ROWS = 8,  // the two sides of an mma
  DENSE_OUTPUTS = 16,
  DENSE_THREADS = 128,
  DENSE_STAGES = 3,         // 72 KB a block, so that three fit
  DENSE_TURN_INPUTS = 128,  // two lines of each output, so that a block reads a whole page of memory at a time
  DENSE_STAGE_INPUTS = 64,  // for more rows: one line of each, so that three stages of 128 x 128 fit in 99 KB

  SAMPLE_THREADS = 1024,  // a row has few blocks, so they are the largest
};

enum { TYPE_F32, TYPE_F16, TYPE_BF16 };

// ---- The batch ----

typedef struct {
  int32_t slot;      // of its token id
  int32_t position;  // in its sequence
  int32_t block;     // that holds the position
} BatchRow;

// The header is followed by AttendItems. Worker w of attend begins with item w, and that of prefill with item
// firstPrefillItem + w. Offsets count 4-byte words from the header.
typedef struct {
  int32_t liveRows, rowOffset;
  int32_t workers, prefillWorkers, firstPrefillItem;
  int32_t merges, mergeOffset;
} BatchHeader;

// ---- Products ----

// The sums of a product, left in parts for the kernel that follows to add up; product_tile.cuh draws them. Run r has
// the units from r x runUnits, and its share of tile t is slot r + t. A 16-bit product is the case of a single run.
typedef struct {
  DEVICE(float) data;  // [slot][row][TILE_OUTPUTS], by the strides
  int32_t slotStride, rowStride;
  int32_t tileUnits, runUnits, workerRuns;
} Sums;

// device.Gate: g / (1 + 2^(linear g + cubic g^3)) x (scale u + offset), once g is at most limit and u within +-limit.
typedef struct {
  float linear, cubic, limit, scale, offset;
} Gate;

typedef struct {
  DEVICE(const uint8_t) weights;
  DEVICE(const uint16_t) in;  // [rows, inputs]; Hopper reads them through a tensor map instead
  DEVICE(uint16_t) gated;     // [rows, outputs / 2], or null: tiles that one worker has whole are activated in place
  Sums sums;
  int32_t rows, inputs, outputs, units;
  int32_t stages;
  Gate gate;  // here it fills a gap: nvcc makes other code for parameters of over 128 bytes
  // The next product's weights. Each worker asks L2 for one first unit, so that memory does not idle between the two.
  DEVICE(const uint8_t) next;
  int32_t nextWorkers, nextWorkerBytes;
  // For FP8 arithmetic: what NarrowParams and, for int4 weights, HeadroomParams give.
  DEVICE(const float) rowScales;
  DEVICE(const uint16_t) headroom;
} ProductParams;

typedef struct {
  DEVICE(const uint16_t) in;  // [rows, width]
  DEVICE(uint8_t) out;        // e4m3, with the inputs of each step in the order of the weights
  DEVICE(float) rowScales;    // has room for the rows that fill up the last block of a product
  int32_t width;
} NarrowParams;

typedef struct {
  DEVICE(const uint8_t) packed;
  DEVICE(uint16_t) headroom;  // for each output of the tiles, a power of two in fp16
  int32_t tileUnits, unitGroups;
} HeadroomParams;

typedef struct {
  DEVICE(const uint16_t) weights;
  DEVICE(const uint16_t) in;  // [rows, inputs]
  DEVICE(float) out;          // [rows, outputs]
  DEVICE(uint16_t) gated;     // [rows, outputs / 2] in place of out, or null
  int32_t rows, inputs, outputs;
  Gate gate;
} DenseParams;

typedef struct {
  DEVICE(const uint32_t) weights;  // as in device.HostMatrix
  DEVICE(const uint32_t) zeros;
  DEVICE(const void) scales;
  int64_t outputs;
} StoredPart;

typedef struct {
  DEVICE(const StoredPart) parts;
  DEVICE(uint8_t) packed;
  int32_t inputs, outputs, group;
  int32_t scaleType;
  int32_t interleaved;  // two parts that alternate, instead of any number that follow each other
} PackParams;

typedef struct {
  DEVICE(const uint8_t) packed;  // from the first tile wanted
  DEVICE(uint16_t) out;          // [tiles x TILE_OUTPUTS, inputs]
  int32_t inputs;
} UnpackParams;

typedef struct {
  DEVICE(const void) in;
  DEVICE(uint16_t) out;
  int32_t width, outStride, inType;
} ConvertParams;

// ---- Rows ----

// Where device's operations allow a buffer to be nil, its address here may be null.

typedef struct {
  DEVICE(const BatchHeader) batch;
  DEVICE(const float) weight;
  DEVICE(const float) bias;
  DEVICE(float) residual;
  DEVICE(uint16_t) out;
  int32_t width, centred, normsResidual;
  float epsilon;
} NormParams;

typedef struct {
  DEVICE(const uint16_t) rows;
  int32_t vocabulary, width;
} TableView;

typedef struct {
  NormParams norm;
  TableView table;
  DEVICE(const int32_t) tokens;
  DEVICE(const float) positions;
  int32_t slots, lastPosition;
  float scale;
} EmbedParams;

typedef struct {
  NormParams norm;
  Sums sums;
  DEVICE(const float) bias;
  float scale;
} ResidualParams;

// device.Sandwich. Its kernels take four bytes of shared memory for each of a block's columns.
typedef struct {
  DEVICE(const float) weight;
  DEVICE(const float) beside;  // [rows, width]
  DEVICE(const float) jointWeight;
  float epsilon, jointEpsilon, stream;
} Sandwich;

typedef struct {
  ResidualParams block;
  Sandwich sandwich;
} SandwichResidualParams;

typedef struct {
  DEVICE(const BatchHeader) batch;
  Sums sums;
  DEVICE(const float) weight;
  DEVICE(float) out;  // [rows, width]
  int32_t width;
  float epsilon;
} NormSumsParams;

typedef struct {
  Sums sums;
  TableView table;
  DEVICE(const int32_t) tokens;
  DEVICE(const int32_t) slots;
  DEVICE(const uint16_t) in;  // the product's [rows, inputs]
  DEVICE(const float) weight;
  DEVICE(const float) bias;
  DEVICE(uint16_t) out;
  int32_t inputs, normsInput;
  float inScale, tableScale, epsilon;
} ExtendParams;

typedef struct {
  Sums sums;
  DEVICE(const float) bias;
  DEVICE(uint16_t) out;
  int32_t outputs;
} RectifyParams;

typedef struct {
  Sums sums;
  DEVICE(uint16_t) out;
  int32_t outputs;    // of the product
  int32_t skipWhole;  // the product has activated its whole tiles
  Gate gate;
} GateParams;

typedef struct {
  DEVICE(const uint16_t) in;
  DEVICE(const int32_t) from;  // rows for gather, columns for reorder
  DEVICE(uint16_t) out;
  int32_t width;
} GatherParams;

typedef struct {
  Sums sums;
  DEVICE(float) out;
  int32_t outputs;
} CollectParams;

typedef struct {
  DEVICE(const float) slices;  // [ranks, rows, slice]
  DEVICE(float) out;           // [rows, width]
  int32_t slice, width;
} JoinParams;

typedef struct {
  DEVICE(float) sums;  // [ranks, rows, width]; the first rank's get the total
  int32_t ranks, width;
} AddRanksParams;

// ---- Sampling ----

typedef struct {
  DEVICE(const float) logits;
  DEVICE(const float) draftLogits;  // null for a plain draw
  uint64_t noise, accept;
  int32_t slot, draftSlot, ratingSlot, follows;
  float temperature;
  int32_t topK;
  float topP, minP;
} SampleRow;

typedef struct {
  DEVICE(const SampleRow) rows;
  DEVICE(int32_t) tokens;
  DEVICE(uint8_t) judgements;  // one for each of the checks, which are the first rows
  int32_t drawable, draftDrawable, checks;
} SampleParams;

enum { JUDGEMENT_BYTES = 152, CERTAIN = 1 << 16 };

typedef struct {
  DEVICE(float) logits;  // [rows, width]
  int32_t width;
  float scale, cap;
} TemperParams;

// device.Edit.
typedef struct {
  int32_t id;
  float bias;
  int32_t count;
  uint16_t bannedRows;
  uint8_t inPrompt;
} Edit;

typedef struct {
  DEVICE(float) logits;  // its first row
  DEVICE(const Edit) edits;
  int32_t editCount, rows, draftSlot, drafts, only;
  float repetition, presence, frequency;
} AdjustRun;

typedef struct {
  DEVICE(const AdjustRun) runs;
  DEVICE(const int32_t) tokens;
  int32_t width, drawable;
} AdjustParams;

typedef struct {
  DEVICE(float) logits;
  DEVICE(const uint32_t) allowed;
} MaskRow;

typedef struct {
  DEVICE(const MaskRow) rows;
  int32_t drawable;
} MaskParams;

// device.Ranked.
typedef struct {
  int32_t id, rank;
  float logprob;
} Ranked;

typedef struct {
  DEVICE(const float) logits;
  DEVICE(Ranked) out;
  int32_t slot, top;
} RankRow;

typedef struct {
  DEVICE(const RankRow) rows;
  DEVICE(const int32_t) tokens;
  int32_t drawable;
} RankParams;

#endif

// What params.h is to the other kernels, for recurrent layers and for gates.
#ifndef HUNCH_RECUR_PARAMS_H
#define HUNCH_RECUR_PARAMS_H

#include "params.h"

enum {
  MAX_TAPS = 4,
  MAX_STOPS = 4,  // the saves of a state, and the state itself

  STEP_BLOCKS_PER_SM = 2,  // a head's matrix takes a quarter of the registers, and the work on it as many again

  // A lane for each token inverts a chunk's matrix. With 64 a token would cost the tensor cores more, not less.
  CHUNK_TOKENS = 32,
  PREPARE_THREADS = 256,                // a warp for each value head of a key head
  MIXER_BYTES = 4 * CHUNK_TOKENS + 16,  // a Mixer of recur_chunks.cu
  SCAN_PADDING = 4,                     // floats after a row of results, which keep its stores on different banks

  THIN_SIDE = 8,  // the rows and the outputs of a block: the narrow side of an mma
  THIN_THREADS = 512,
};

// ---- The plan of a batch. Offsets, and the names of block tables, count 4-byte words from the header. ----

// The header is followed by Stretches: the steps, then the prompts.
typedef struct {
  int32_t steps, prompts, chunks;
  int32_t chunkOffset;
  int32_t arrivalOffset;  // of a counter for each step and key head, which is 0 between kernels
} RecurPlan;

// A position whose state goes to a table.
typedef struct {
  int32_t position, table;
} Stop;

// The tokens of one sequence that one kernel takes. A prompt has neither accepted nor pending ones, and ends in a stop.
//
//   first          start          committed        end
//     |  accepted    |               |    pending    |
//                    |        rows of the pass       |
typedef struct {
  int32_t first, start, committed, end;
  int32_t row;           // of start
  int32_t from, inputs;  // tables: the state at first, and the inputs of accepted and pending rows
  int32_t resumes;       // the state at first is that of a prompt of this pass
  int32_t stopCount;
  Stop stops[MAX_STOPS];  // ascending
} Stretch;

typedef struct {
  int32_t prompt, position, tokens;
} Chunk;

// ---- Kernels ----

typedef struct {
  DEVICE(RecurPlan) plan;
  DEVICE(float) arena;
  Sums sums;
  DEVICE(const float) gates;  // [rows][b, a][valueHeads]
  DEVICE(const float) taps;
  DEVICE(const float) logRates;
  DEVICE(const float) rateBias;
  DEVICE(const float) normWeight;
  DEVICE(uint16_t) convolved;  // [rows, channels] of prompts
  DEVICE(uint8_t) mixers;      // [rows, valueHeads] of prompts
  DEVICE(uint16_t) out;
  uint32_t blockFloats;
  int32_t layer, layers, keyHeads, valueHeads, tapCount;
  float keyEpsilon, normEpsilon;
} RecurParams;

typedef struct {
  Sums sums;
  DEVICE(uint16_t) values;
  int32_t width, run;  // the columns that share a gate
} AttenuateParams;

#endif

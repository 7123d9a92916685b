// What params.h is to the other kernels, for those of mixtures of experts.
#ifndef HUNCH_EXPERT_PARAMS_H
#define HUNCH_EXPERT_PARAMS_H

#include "params.h"

enum {
  MAX_EXPERTS = 1024,     // grouping gives each a thread of one block
  FUSED_EXPERTS = 128,    // the most that one cluster scores, with an mma's 16 for each block
  FP16_UNIT_INPUTS = 64,  // which makes a unit as large as one of FP8, so that Hopper's ring holds four
  FP4_UNIT_BYTES = UNIT_NIBBLE_BYTES + TILE_OUTPUTS * UNIT_INPUTS / 32,  // with a byte of scale for every 32 weights
  // The rows of a group on Hopper: the most that leave room for four stages, and in FP8 arithmetic for two sets of
  // sums in registers.
  WIDE_GROUP_ROWS = 160,
  FP8_GROUP_ROWS = 96,
  WIDE_GROUP_THREADS = PRODUCT_THREADS + 128,  // a third warpgroup loads
};

// device.Choice.
typedef struct {
  int32_t expert;
  float weight;
} Choice;

typedef struct {
  DEVICE(const BatchHeader) batch;
  DEVICE(const float) scores;      // [rows, experts], or else what they are made from:
  DEVICE(const uint16_t) in;       // [rows, inputs]
  DEVICE(const uint16_t) weights;  // [experts, inputs]
  DEVICE(const float) bias;        // [experts], or null
  DEVICE(const float) gains;       // likewise
  DEVICE(Choice) routes;           // [rows, active]
  int32_t inputs, experts, active, normalised;
} RouteParams;

// Some consecutive places with one expert.
typedef struct {
  int32_t expert, first, rows;
  int32_t alone;  // the expert has no other group
} Group;

// The live rows' choices, each given a place so that those of an expert are adjacent. What lies between the products is
// stored by place. A single row needs no sorting: its choices are places and groups, and the last three lists are null.
typedef struct {
  DEVICE(const Choice) routes;  // [rows, active]
  DEVICE(Group) groups;         // [maxGroups], of which the unused last ones have no rows
  DEVICE(int32_t) places;       // of each choice
  DEVICE(int32_t) sources;      // the row of each place
  int32_t active, maxGroups;
} Grouping;

typedef struct {
  DEVICE(const BatchHeader) batch;
  Grouping grouping;
  int32_t groupRows;
} GroupParams;

typedef struct {
  DEVICE(const uint8_t) first;
  int64_t expertBytes;
  int32_t inputs, outputs, tileUnits;
} StackView;

typedef struct {
  Grouping grouping;
  StackView stack;
  DEVICE(const void) in;          // [rows or places, inputs], in fp16 or as NarrowParams leaves them
  DEVICE(const float) rowScales;  // of those in FP8
  DEVICE(const float) bias;       // [experts, outputs], or null
  DEVICE(void) out;               // fp16 [places, outputs / 2] if gated, and else fp32 [places, outputs]
  Gate gate;
  uint8_t gated, inByPlace;  // bytes, since nvcc makes other code for parameters of over 128
  uint8_t stages;            // on Hopper
} GroupedParams;

typedef struct {
  DEVICE(const BatchHeader) batch;
  Grouping grouping;
  StackView orders;           // first is the first expert's order
  DEVICE(const uint16_t) in;  // [rows or places, inputs]
  DEVICE(uint16_t) out;       // [places, inputs]
  int32_t inByPlace;
} ReorderChoicesParams;

typedef struct {
  Grouping grouping;
  DEVICE(const float) data;  // [places, width]
  int32_t width;
} Terms;

typedef struct {
  NormParams norm;
  Terms terms;
  float scale;
} MixParams;

typedef struct {
  MixParams block;
  Sandwich sandwich;
} SandwichMixParams;

typedef struct {
  DEVICE(const BatchHeader) batch;
  Terms terms;
  DEVICE(float) out;  // [rows, width]
} CollectTermsParams;

typedef struct {
  DEVICE(const uint16_t) in;  // [outputs, inputs]
  DEVICE(uint8_t) packed;
  int32_t inputs, outputs;
} ArrangeParams;

#endif

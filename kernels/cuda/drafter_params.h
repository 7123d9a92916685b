// What params.h is to the other kernels, for those that only drafters use.
#ifndef HUNCH_DRAFTER_PARAMS_H
#define HUNCH_DRAFTER_PARAMS_H

#include "params.h"

typedef struct {
  DEVICE(const BatchHeader) batch;
  DEVICE(const float) weight;
  DEVICE(float) residual;
  DEVICE(uint16_t) out;  // at the first column to write
  int32_t width, outWidth, normsResidual;
  float epsilon, scale;
} PlaceParams;

typedef struct {
  DEVICE(const float) in;
  DEVICE(const int32_t) rows;
  DEVICE(const int32_t) columns;
  DEVICE(float) out;
  int32_t width, outWidth, adds;
} SelectParams;

enum { RESCORED_IDS = 256 };

typedef struct {
  TableView exact;
  DEVICE(const uint16_t) in;  // [rows, exact.width]
  DEVICE(float) logits;       // [rows, exact.vocabulary]
} RescoreParams;

#endif

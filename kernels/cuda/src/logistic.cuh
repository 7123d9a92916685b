// The logistic function σ.
#pragma once

#include "common.cuh"

// Where the exponential overflows, the quotient is 0.
INLINE float logistic(float x) { return __fdividef(1, 1 + __expf(-x)); }
INLINE float4 logistic(float4 x) { return {logistic(x.x), logistic(x.y), logistic(x.z), logistic(x.w)}; }

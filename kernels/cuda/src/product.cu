// Products of fp16 activations with int4 weights. Kernels are named product_ROWS_GROUPS, for the rows that a block
// takes and the sets of scales in a unit.
#include "common.cuh"

#if HOPPER
#include "int4_hopper.cuh"
#else
#include "int4_ampere.cuh"
#endif

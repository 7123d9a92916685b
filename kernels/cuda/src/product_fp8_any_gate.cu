// The kernels of product_fp8.cu for gates other than plain SiLU: see product_tile.cuh.
#include "common.cuh"

#if HOPPER
#define ANY_GATE true
#include "product_fp8.cu"
#endif

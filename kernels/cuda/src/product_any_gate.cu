// The kernels of product.cu for gates other than plain SiLU: see product_tile.cuh.
#include "common.cuh"

#if HOPPER
#define ANY_GATE true
#include "product.cu"
#endif

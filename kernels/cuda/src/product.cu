// Products of fp16 activations with quantised weights.
#include "common.cuh"

#if HOPPER
#include "product_hopper.cuh"

PRODUCT(72, int4_whole) PRODUCT(80, int4_whole) PRODUCT(88, int4_whole) PRODUCT(96, int4_whole)
PRODUCT(104, int4_whole) PRODUCT(112, int4_whole) PRODUCT(120, int4_whole) PRODUCT(128, int4_whole)
PRODUCT(144, int4_whole) PRODUCT(160, int4_whole) PRODUCT(176, int4_whole) PRODUCT(192, int4_whole)
PRODUCT(64, int4_fine) PRODUCT(128, int4_fine)
PRODUCT(128, fp8)
#else
#include "product_ampere.cuh"
#endif

PRODUCT(8, int4_whole) PRODUCT(16, int4_whole) PRODUCT(24, int4_whole) PRODUCT(32, int4_whole)
PRODUCT(40, int4_whole) PRODUCT(48, int4_whole) PRODUCT(56, int4_whole) PRODUCT(64, int4_whole)
PRODUCT(8, int4_fine) PRODUCT(16, int4_fine) PRODUCT(32, int4_fine)
PRODUCT(8, fp8) PRODUCT(16, fp8) PRODUCT(32, fp8) PRODUCT(64, fp8)

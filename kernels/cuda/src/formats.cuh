// The formats of quantised weights, by the names that they have in the names of kernels. layout.go lists the
// products that each has.
#pragma once

#include "fp8.cuh"
#include "int4.cuh"

using int4_whole = Int4<1>;
using int4_fine = Int4<FINE_GROUPS>;
using fp8 = Fp8;

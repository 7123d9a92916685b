// Package cuda is the back end for NVIDIA GPUs. It is a part of the engine, not an API: it is built from internal
// types and may change in any release.
//
// It needs the cuda build tag and the kernels that `make cuda` compiles from src. Only the division of work and the
// sizes, which are plain Go, build without them. params.h is the contract between this package and the kernels.
package cuda

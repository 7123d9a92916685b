//go:build !amd64 || purego

package cpu

func usableKernels() []*kernels { return []*kernels{&portable} }

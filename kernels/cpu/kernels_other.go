//go:build !amd64 || purego

package cpu

func fastestKernels() *kernels { return &portable }

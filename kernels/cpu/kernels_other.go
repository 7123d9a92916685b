package cpu

func fastestKernels() *kernels { return &portable }

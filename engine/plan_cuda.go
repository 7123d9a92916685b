//go:build cuda

package engine

import "hunch/kernels/cuda"

func init() { absentGPU = cuda.Absent }

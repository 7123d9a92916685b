//go:build !cuda

package engine

import (
	"errors"

	"hunch/internal/device"
	"hunch/internal/ranks"
)

var errNoCUDA = errors.New("several GPUs need the CUDA build: run `make cuda` and start bin/cuda/hunch")

func countGPUs() (int, error) { return 0, errNoCUDA }

func joinCUDA(ranks.Seat) (device.Member, error) { return nil, errNoCUDA }

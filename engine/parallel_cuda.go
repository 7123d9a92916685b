//go:build cuda

package engine

import (
	"fmt"
	"io"
	"os"

	"hunch/internal/device"
	"hunch/internal/ranks"
	"hunch/kernels/cuda"
)

func countGPUs() (int, error) { return cuda.Count() }

func joinCUDA(seat ranks.Seat) (device.Member, error) {
	if err := configureNCCL(seat); err != nil {
		return nil, err
	}
	o := cuda.Options{Ordinal: seat.Rank, Group: cuda.Group{Rank: seat.Rank, Size: seat.Size}}
	if seat.SharedGPU {
		o.Ordinal = 0
	}
	var err error
	if o.Group.ID, err = agreeOnID(seat); err != nil {
		return nil, err
	}
	dev, err := cuda.Open(o)
	if err != nil {
		return nil, err
	}
	return dev.(device.Member), nil
}

func agreeOnID(seat ranks.Seat) (id cuda.GroupID, err error) {
	if seat.Rank > 0 {
		_, err = io.ReadFull(seat.Links[0], id[:])
		return id, err
	}
	id, err = cuda.NewGroupID()
	for i := 0; err == nil && i < len(seat.Links); i++ {
		if _, err = seat.Links[i].Write(id[:]); err != nil {
			err = fmt.Errorf("rank %d was lost: %w", i+1, err)
		}
	}
	return id, err
}

// configureNCCL sets the environment, which is the only place that NCCL reads these from. The user's own values stand.
func configureNCCL(seat ranks.Seat) error {
	settings := map[string]string{
		// All ranks are on this machine, so NCCL need not listen anywhere else.
		"NCCL_SOCKET_IFNAME": "lo",
		// Its buffers must be there before the cache takes the memory that is left.
		"NCCL_RUNTIME_CONNECT": "0",
	}
	if seat.SharedGPU {
		// NCCL refuses two ranks on one GPU, unless it takes them for two machines.
		settings["NCCL_NET"] = "Socket"
		if err := os.Setenv("NCCL_HOSTID", fmt.Sprint("hunch-rank-", seat.Rank)); err != nil {
			return err
		}
	}
	for name, value := range settings {
		if _, set := os.LookupEnv(name); !set {
			if err := os.Setenv(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

//go:build cuda

package kernels

import (
	"fmt"
	"io"
	"os"

	"hunch/internal/device"
	"hunch/kernels/cuda"
)

const builtWithCUDA = true

func countGPUs() (int, error) {
	visible, err := cuda.Count()
	return visible, suggestCPU(err)
}

func openGPU(o Options) (_ device.Device, err error) {
	card := cuda.Options{Portable: o.Portable, Invariant: o.Invariant}
	if o.Ranks <= 1 {
		dev, err := cuda.Open(card)
		return dev, suggestCPU(err)
	}
	if err := configureNCCL(o); err != nil {
		return nil, err
	}
	if card.Group = (cuda.Group{Rank: o.Rank, Size: o.Ranks}); !o.SharedGPU {
		card.Ordinal = o.Rank
	}
	if card.Group.ID, err = agreeOnID(o); err != nil {
		return nil, err
	}
	return cuda.Open(card)
}

func suggestCPU(err error) error {
	if err != nil {
		return fmt.Errorf("%w; to run without a GPU, pass --device cpu", err)
	}
	return nil
}

func agreeOnID(o Options) (id cuda.GroupID, err error) {
	if o.Rank > 0 {
		_, err = io.ReadFull(o.Links[0], id[:])
		return id, err
	}
	id, err = cuda.NewGroupID()
	for i := 0; err == nil && i < len(o.Links); i++ {
		if _, err = o.Links[i].Write(id[:]); err != nil {
			err = fmt.Errorf("rank %d was lost: %w", i+1, err)
		}
	}
	return id, err
}

// configureNCCL sets the environment, which is the only place that NCCL reads these from. The user's own values stand.
func configureNCCL(o Options) error {
	settings := map[string]string{
		// All ranks are on this machine, so NCCL need not listen anywhere else.
		"NCCL_SOCKET_IFNAME": "lo",
		// Its buffers must be there before the cache takes the memory that is left.
		"NCCL_RUNTIME_CONNECT": "0",
	}
	if o.SharedGPU {
		// NCCL refuses two ranks on one GPU, unless it takes them for two machines.
		settings["NCCL_NET"] = "Socket"
		if err := os.Setenv("NCCL_HOSTID", fmt.Sprint("hunch-rank-", o.Rank)); err != nil {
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

package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"hunch/engine"
)

const draftRanksFlag = "speculative-draft-tensor-parallel-size"

func addParallelFlags(set *pflag.FlagSet, o *engine.Options) {
	set.IntVar(&o.TensorParallelSize, "tensor-parallel-size", 0, "number of GPUs to divide the model among (default 1)")
	set.Int(draftRanksFlag, 1, "1, or the model's size: the draft always runs on the first GPU")
	set.BoolVar(&o.RanksShareGPU, "ranks-share-gpu", false, "for tests: put all ranks on the first GPU")
}

// checkParallelFlags takes the two sizes for a draft that vLLM does, and returns a line for the log about the second.
func checkParallelFlags(set *pflag.FlagSet, o engine.Options) (notes []string, err error) {
	if err := requirePositive(set, "tensor-parallel-size", draftRanksFlag); err != nil {
		return nil, err
	}
	switch ranks, err := set.GetInt(draftRanksFlag); {
	case err != nil || ranks == 1:
		return nil, err
	case ranks == o.TensorParallelSize:
		return []string{"--" + draftRanksFlag + " has no effect: the draft always runs on one GPU"}, nil
	default:
		return nil, fmt.Errorf("--%s is %d, but the draft always runs on one GPU: give 1, or leave it out",
			draftRanksFlag, ranks)
	}
}

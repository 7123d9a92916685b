package main

import "testing"

func TestTensorParallelFlags(t *testing.T) {
	s := parse(t, "m --tensor-parallel-size 4 --speculative-model d --speculative-draft-tensor-parallel-size 1")
	if s.engine.TensorParallelSize != 4 || s.engine.RanksShareGPU || len(s.notes) != 0 {
		t.Errorf("the settings are %+v", s)
	}
	s = parse(t, `m -tp 2 --ranks-share-gpu -sc {"model":"d","draft_tensor_parallel_size":2}`)
	if s.engine.TensorParallelSize != 2 || !s.engine.RanksShareGPU || len(s.notes) != 1 {
		t.Errorf("the settings are %+v", s)
	}
	expectRefusal(t, "m -tp 0", "--tensor-parallel-size is 0")
	expectRefusal(t, "m -tp 4 --speculative-draft-tensor-parallel-size 2", "give 1")
}

package kernels

import (
	"strings"
	"testing"
)

func TestRanksNeedAGPUEach(t *testing.T) {
	if err := (Options{Ranks: 4}).checkGPUs(2); err == nil || !strings.Contains(err.Error(), "visible GPUs is 2") {
		t.Errorf("4 ranks on 2 GPUs give %v", err)
	}
	for visible, o := range map[int]Options{4: {Ranks: 4}, 1: {Ranks: 4, SharedGPU: true}} {
		if err := o.checkGPUs(visible); err != nil {
			t.Errorf("%+v: %v", o, err)
		}
	}
}

func TestAnUnknownDeviceIsRefusedBeforeAnyRankStarts(t *testing.T) {
	if _, err := PrepareGroup(Options{Device: "tpu", Ranks: 2}); err == nil || !strings.Contains(err.Error(), "tpu") {
		t.Errorf("the error is %v", err)
	}
}

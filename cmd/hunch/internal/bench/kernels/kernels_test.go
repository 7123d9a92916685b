package kernels

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/internal/model/modeltest"
)

var small = Options{
	Operations: Operations, Rows: []int{6, 300}, QueryRows: []int{1, 6}, CacheType: device.FP8, Baseline: true,
	Decodes: []Load{{3, 70}}, Prefills: []Load{{2, 40}}, Peak: Peak{BytesPerSecond: 1e9, FLOPsPerSecond: 1e11},
}

// tiny has a layer of 128→256, 128→128, 128→512 and 256→128: 147,456 weights.
var tiny = model.Config{
	Layers: 3, Hidden: 128, Intermediate: 256, QueryHeads: 2, KVHeads: 1, HeadSize: 64, Vocabulary: 320,
	NormEpsilon: 1e-5, Rope: model.Rope{Theta: 10000}, QKVBias: true, HeadNorm: true,
	Type: device.F16, Int4: &model.Int4{Group: 128},
}

func TestTimeCountsTheWorkOfEveryOperation(t *testing.T) {
	results := map[string]Result{}
	err := Time(t.Context(), modeltest.OpenDevice(t), tiny, small, func(r Result) {
		results[fmt.Sprintf("%s %s %d", r.Operation, r.Case, r.Rows)] = r
		product := slices.Contains([]string{Linear, QKV, Output, GateUp, Down}, r.Operation)
		if !(r.Seconds > 0) || product != (r.BaselineSeconds > 0) {
			t.Errorf("%+v lacks a time, or has one too many", r)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	if want := 5*2 + 2 + 1 + 2 + 4; len(results) != want {
		t.Errorf("%d results, want %d", len(results), want)
	}
	// A token of this cache is 64 F16 keys and 64 FP8 values, and a pair of query and key costs 4 × 128 operations.
	for name, want := range map[string][2]int64{
		"linear  6":            {3 * (147_456/2 + 147_456/128*5/2), 3 * 147_456 * 2 * 6},
		"down  300":            {32_768/2 + 256*5/2, 32_768 * 2 * 300},
		"decode 3x70+1 3":      {3 * 70 * 192, 3 * 70 * 512},
		"decode 3x70+6 18":     {3 * 70 * 192, 3 * (65 + 66 + 67 + 68 + 69 + 70) * 512},
		"prefill 2x40 80":      {2 * 40 * 192, 2 * 820 * 512},
		"head 16-bit 6":        {128 * 320 * 2, 128 * 320 * 2 * 6},
		"sample top-p check 6": {2 * 6 * 320 * 4, 0},
	} {
		r := results[name]
		if limit := max(float64(want[0])/1e9, float64(want[1])/1e11); [2]int64{r.Bytes, r.FLOPs} != want ||
			r.LimitSeconds != limit {
			t.Errorf("%s: %+v, want bytes and operations %v and a limit of %g s", name, r, want, limit)
		}
	}
}

func TestTimeStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	results := 0
	err := Time(ctx, modeltest.OpenDevice(t), tiny, small, func(Result) {
		results++
		cancel()
	})
	if !errors.Is(err, context.Canceled) || results != 1 {
		t.Errorf("error %v after %d results, want cancellation after 1", err, results)
	}
}

// cramped refuses allocations after the first few.
type cramped struct {
	device.Device
	left int
}

var errFull = errors.New("out of memory")

func (d *cramped) Alloc(bytes int64) (device.Buffer, error) {
	if d.left--; d.left < 0 {
		return nil, errFull
	}
	return d.Device.Alloc(bytes)
}

func TestTimeReportsAFullDevice(t *testing.T) {
	for _, operation := range []string{Down, Decode, Head, Sample} {
		for left := range 2 {
			t.Run(operation, func(t *testing.T) {
				o, dev := small, &cramped{modeltest.OpenDevice(t), left}
				o.Operations = []string{operation}
				err := Time(t.Context(), dev, tiny, o, func(r Result) { t.Errorf("a result: %+v", r) })
				if !errors.Is(err, errFull) {
					t.Errorf("error %v, want %v", err, errFull)
				}
			})
		}
	}
}

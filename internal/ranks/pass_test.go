package ranks

import (
	"reflect"
	"testing"

	"hunch/internal/device"
)

func TestAPassArrivesWholeOrNotAtAll(t *testing.T) {
	want := []device.Sequence{{
		Start: 1, Count: 2, Slot: 3, Blocks: []int32{4, 5}, Sliding: device.Table{Dropped: 6, Blocks: []int32{7}},
		State: &device.State{
			Blocks: []int32{8}, From: []int32{9}, Inputs: []int32{10, 11}, Accepted: 12, Pending: 13,
			Saves: []device.Save{{Position: 16, Blocks: []int32{14}}, {Position: 32, Blocks: []int32{15}}},
		},
	}}
	words := packPass(nil, want)
	if got := must(unpackPass(words))(t); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for length := 1; length < len(words); length++ {
		_, err := unpackPass(words[:length])
		requireError(t, err, "cut short")
	}
}

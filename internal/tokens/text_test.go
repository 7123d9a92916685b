package tokens

import (
	"slices"
	"testing"
)

func TestATextReadsAsItsPartsJoined(t *testing.T) {
	whole := []int32{10, 11, 12, 13, 14}
	for split := range len(whole) + 1 {
		text := Text{whole[:split:split], whole[split:]}
		for position, want := range whole {
			if got := text.At(position); got != want {
				t.Errorf("%v has %d at %d", text, got, position)
			}
			for room := range len(whole) + 1 {
				got := make([]int32, room)
				got = got[:text.Copy(got, position)]
				if !slices.Equal(got, whole[position:min(position+room, text.Len())]) {
					t.Errorf("%v gives %v for %d tokens from %d", text, got, room, position)
				}
			}
		}
	}
}

package schedule

import (
	"math"
	"slices"
)

const (
	// forecastMemory outputs give a quartile to about 3% of the distribution, and are soon replaced when traffic
	// changes.
	forecastMemory = 256
	// chatReply is the length that a reply is taken to stay within, while nothing better is known.
	chatReply = 512
)

// forecast predicts the length of an output from the latest that were free to end by themselves.
type forecast struct {
	// latest is from the oldest to the newest, and sorted has the same lengths.
	latest, sorted []int
}

func (f *forecast) add(length int) {
	if len(f.latest) == forecastMemory {
		i, _ := slices.BinarySearch(f.sorted, f.latest[0])
		f.latest, f.sorted = f.latest[1:], slices.Delete(f.sorted, i, i+1)
	}
	i, _ := slices.BinarySearch(f.sorted, length)
	f.latest, f.sorted = append(f.latest, length), slices.Insert(f.sorted, i, length)
}

// remaining is a quantile of what follows the tokens that an output has produced, among those that got further. An
// output that too few have passed is expected to go on for as long again.
func (f *forecast) remaining(produced int, quantile float64) int {
	first, _ := slices.BinarySearch(f.sorted, produced+1)
	longer := f.sorted[first:]
	// The output is as likely to fall into any of the gaps between these, or above them all.
	if rank := int(math.Ceil(quantile * float64(len(longer)+1))); rank <= len(longer) {
		return longer[rank-1] - produced
	}
	return max(produced, int(quantile*chatReply))
}

package governor

// diversity tells how much of the difference between sequences' records is real. Where all are alike it is luck: a
// search would pick the luckiest, expect too much of them, and leave the unlucky to hold up the batch.
//
// It is a moving regression of how verdicts differ from the shared rate on how the sequence's record said they would.
type diversity struct{ products, squares float64 }

// diversityMemory is in verdicts. Among like sequences it knows the slope to about 0.2.
const diversityMemory = 2000

// newDiversity trusts records, as firmly as a hundred verdicts on sequences that differ by 0.1 would.
func newDiversity() diversity { return diversity{1, 1} }

func (d *diversity) add(foretold, found float64, verdicts int) {
	weight := float64(verdicts)
	kept := max(1-weight/diversityMemory, 0)
	d.products = kept*d.products + weight*foretold*found
	d.squares = kept*d.squares + weight*foretold*foretold
}

// slope is the share of a sequence's deviation that can be expected to last.
func (d diversity) slope() float64 {
	if d.products >= d.squares {
		return 1
	}
	return max(d.products, 0) / d.squares
}

package device

// Extend advances states by one token each. With x = In[Rows[i]] and id = Tokens[Slots[i]], row i of Out is
//
//	GELU(Norm(s × x × Weight + TableScale × Table[id]))
//
// where s is InScale, divided by sqrt(mean(x²) + Norm.Epsilon) if NormsInput is set. GELU is the exact one, with erf.
// An id outside the table reads row 0.
//
// It serves proposers that work from the target's hidden states. Like Head, it takes up to Limits.LogitRows rows.
type Extend struct {
	In                  Buffer // activation [any, Weight.In]
	Rows, Slots         []int32
	Tokens              Buffer // int32
	Weight              Matrix // Out is a multiple of 32
	Table               Matrix // dense, with Out = vocabulary and In = Weight.Out
	InScale, TableScale Scale
	NormsInput          bool
	Norm                Norm   // not Centred
	Out                 Buffer // activation [len(Rows), Weight.Out]; not In
}

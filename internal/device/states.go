package device

// The operations below serve proposers that work from the target's hidden states. Like Head, they take their rows from
// a list of the host's, of up to Limits.LogitRows.

// CopyRows sets row To[i] of Out to row From[i] of In. No row is written twice.
type CopyRows struct {
	In, Out  Buffer // activation [any, Width]; different buffers
	Width    int    // a multiple of 32
	From, To []int32
}

// Extend advances states by one token each. With x = In[Rows[i]] and id = Tokens[Slots[i]], row i of Out is
//
//	GELU(Norm(s × x × Weight + TableScale × Table[id]))
//
// where s is InScale, divided by sqrt(mean(x²) + Norm.Epsilon) if NormsInput is set. GELU is the exact one, with erf.
// An id outside the table reads row 0.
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

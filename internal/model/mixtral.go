package model

// Mixtral is Mistral with experts in every layer.

var mixtralNames = expertNames{
	router: "block_sparse_moe.gate",
	gate:   "block_sparse_moe.experts.%d.w1",
	up:     "block_sparse_moe.experts.%d.w3",
	down:   "block_sparse_moe.experts.%d.w2",
}

func readMixtral(text []byte) (Config, error) {
	// A window applies only where a file names one.
	c, err := llamaVariant{context: 131072, kvHeads: 8, window: mostPositions, theta: 1e6, epsilon: 1e-5}.read(text)
	if err != nil {
		return c, err
	}
	return c.withOnlyExperts(text, mixtralNames)
}

// withOnlyExperts turns every MLP into experts of its width.
func (c Config) withOnlyExperts(text []byte, names expertNames) (_ Config, err error) {
	f := expertFields{Active: 2}
	if err := decode(text, &f); err != nil {
		return c, err
	}
	c.Experts, err = f.experts(8, c.Intermediate, names)
	c.Intermediate = 0
	return c, err
}

package governor

// Where there are rows for only some drafts, sequences of like acceptance take turns. Otherwise the same ones would go
// without at every step: their readers would wait longer, and a batch ends only with its slowest sequence.
const (
	// mostFavour is the share by which a sequence's offers can be moved in the order, reached at a lead of fullLead.
	mostFavour = 0.25
	fullLead   = 20
	// leadFading is the share of a lead that is kept in a step.
	leadFading = 0.995
)

func trackLeads(candidates []Candidate) {
	gained := func(c Candidate) float64 {
		if c.History.produced == 0 {
			return 1
		}
		return float64(c.Produced - c.History.produced)
	}
	mean := 0.0
	for _, c := range candidates {
		mean += gained(c) / float64(len(candidates))
	}
	for _, c := range candidates {
		c.History.lead, c.History.produced = leadFading*c.History.lead+gained(c)-mean, c.Produced
	}
}

func (h *History) favour() float64 { return 1 - mostFavour*min(max(h.lead/fullLead, -1), 1) }

package schedule

// Cut shortens drafts that have been granted: length returns the new one for each work of the plan.
func (p *Plan) Cut(length func(work int) int) {
	for i := range p.Work {
		p.Work[i].Drafts = min(p.Work[i].Drafts, length(i))
	}
	p.numberRows()
}

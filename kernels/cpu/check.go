package cpu

import "hunch/internal/device"

// judgement is what is known of a device.Check: p(x) / q(x), its w and w′, and the sum of its excess.
type judgement struct{ odds, before, after, excess float64 }

// comparison is a Check's two filtered rows, in a thread's scratch. q is nil if anything is Invalid.
type comparison struct {
	p, q           []float32
	pScale, qScale float64
	drafted        int
}

func (s sampler) compare(c device.Check, row, draftRow []float32, drafted int32) comparison {
	m := comparison{p: s.filter(s.target, row, c.Filter), drafted: int(drafted)}
	if m.p != nil && drafted != device.Invalid {
		m.q = s.filter(s.draft, draftRow, c.Filter)
		m.pScale, m.qScale = 1/total(m.p), 1/total(m.q)
	}
	return m
}

func (m comparison) odds() float64 {
	const most = 1e300 // finite, so that a weight of 0 stays 0
	if m.q == nil || weightOf(m.p, m.drafted) == 0 {
		return 0
	}
	return min(weightOf(m.p, m.drafted)*m.pScale/(weightOf(m.q, m.drafted)*m.qScale), most)
}

// correct returns what the Check yields if its draft falls, and the sum of its excess. That overwrites q.
func (m comparison) correct(before float64, noise device.Noise) (token int32, sum float64) {
	if m.q == nil {
		return race(m.p, noise), before
	}
	excess := m.q[:len(m.p)]
	for id, weight := range m.p {
		// The conversions forbid fusing, which would leave a residue where p equals q.
		excess[id] = max(float32(float64(float64(weight)*m.pScale*before)-float64(weightOf(m.q, id)*m.qScale)), 0)
		if id == m.drafted {
			excess[id] = 0
		}
	}
	if token = race(excess, noise); token == device.Invalid {
		token = race(m.p, noise)
	}
	return token, total(excess)
}

func weigh(checks []device.Check, judged []judgement) {
	for i, c := range checks {
		j := &judged[i]
		if j.before = 1; c.Follows {
			j.before = judged[i-1].after
		}
		j.after = min(j.before*j.odds, 1)
	}
}

// settle has the Checks up to each block's last standing draft yield their drafts.
func settle(checks []device.Check, judged []judgement, tokens []int32) {
	stands := false
	for i := len(checks) - 1; i >= 0; i-- {
		c, after, sum := checks[i], judged[i].after, judged[i].after
		if i+1 < len(checks) && checks[i+1].Follows {
			sum = judged[i+1].excess
		} else {
			stands = false
		}
		if stands = stands || after == 1 || float64(c.Accept.Uniform(0))*(sum+(1-after)) < sum; stands {
			tokens[c.Slot] = tokens[c.DraftSlot]
		}
	}
}

func weightOf(weights []float32, id int) float64 {
	if id < 0 || id >= len(weights) {
		return 0
	}
	return float64(weights[id])
}

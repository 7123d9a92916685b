package governor

import (
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// rated has learned from verdicts whose chance is a share of the way from 0.6 to their rating.
func rated(share float64) *Governor {
	g, random := &Governor{shared: guesses(), diversity: newDiversity()}, rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		r := Result{History: new(History), Drafted: 1, Ratings: []float64{0.2 + 0.8*random.Float64()}}
		if random.Float64() < 0.6+share*(r.Ratings[0]-0.6) {
			r.Accepted = 1
		}
		g.confidence.drawn(r.Ratings)
		g.verified(&r)
	}
	return g
}

func TestRatingsAreTrustedAsFarAsTheyHaveProvedRight(t *testing.T) {
	for _, share := range []float64{0, 0.5, 1} {
		// The doubt is 0.09 here, and the scatter 0.02.
		if slope := rated(share).confidence.slope(); slope > share || slope < share-0.15 {
			t.Errorf("the slope is %.2f where it is %v in truth", slope, share)
		}
	}
}

// A drawn token changes the ratings that follow it in its draft. If those decided whether it is verified, the tokens
// that are would not have the drafter's distribution.
func TestNoTokenDecidesWhetherItIsVerified(t *testing.T) {
	g := rated(1)
	rating := rapid.SampledFrom([]float64{0, 0.3, 0.5, 0.8, 0.95, 1})
	rapid.Check(t, func(t *rapid.T) {
		drafts := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Draft {
			ratings := rapid.SliceOfN(rating, 1, 6).Draw(t, "ratings")
			history := &History{lead: rapid.Float64Range(-30, 30).Draw(t, "lead")}
			return Draft{history, ratings, rapid.IntRange(0, len(ratings)).Draw(t, "length")}
		}), 1, 8).Draw(t, "drafts")
		i := rapid.IntRange(0, len(drafts)-1).Draw(t, "draft")
		token := rapid.IntRange(0, len(drafts[i].Ratings)-1).Draw(t, "token")
		other, later := slices.Clone(drafts), len(drafts[i].Ratings)-token-1
		changed := rapid.SliceOfN(rating, later, later).Draw(t, "later ratings")
		other[i].Ratings = slices.Concat(drafts[i].Ratings[:token+1], changed)

		rows := sumOfLengths(drafts)
		g.Trim(drafts)
		if g.Trim(other); drafts[i].Length > token != (other[i].Length > token) {
			t.Errorf("token %d of draft %d: %+v, but %+v", token, i, drafts, other)
		}
		if sumOfLengths(drafts) != rows {
			t.Errorf("%d rows became %+v", rows, drafts)
		}
	})
}

func sumOfLengths(drafts []Draft) (rows int) {
	for _, d := range drafts {
		rows += d.Length
	}
	return rows
}

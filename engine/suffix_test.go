package engine

import "testing"

func TestEarlierRepliesAreDraftedWithinTheirScopeAlone(t *testing.T) {
	base := tiny(t)
	beside := base.drafting(tinyDraft(t), 6).adaptively(6)
	beside.Speculation.SuffixTokens = 1000
	first := seeded(randomPrompt(0, 9), 40, 1)
	first.Tenant, first.CacheSalt = "tenant", "salt"
	otherTenant, otherSalt := first, first
	otherTenant.Tenant, otherSalt.CacheSalt = "another", "pepper"
	want, j := generate(t, mustOpen(t, base), first), newJudge(t, base)

	for name, o := range map[string]Options{"alone": base.drafting("suffix", 6), "beside a model": beside} {
		t.Run(name, func(t *testing.T) {
			e := mustOpen(t, o, priced(cheapDraft))
			remembered := func(r Request) ProposerStats {
				before := e.Stats().Speculation.Suffix
				j.requireEqual(t, []Request{r}, generate(t, e, r), want)
				after := e.Stats().Speculation.Suffix
				after.Drafts -= before.Drafts
				after.AcceptedTokens -= before.AcceptedTokens
				return after
			}
			for _, stranger := range []Request{first, otherTenant, otherSalt} {
				if got := remembered(stranger); got.Drafts > 0 {
					t.Errorf("%s with %s drafted from another's reply: %+v", stranger.Tenant, stranger.CacheSalt, got)
				}
			}
			if got := remembered(first); got.AcceptedTokens == 0 || exact && got.AcceptedTokens < 25 {
				t.Errorf("a reply of 40 tokens was repeated with %+v", got)
			}
			e.ResetPrefixCache()
			if got := remembered(first); got.Drafts > 0 {
				t.Errorf("a reply outlasts a reset: %+v", got)
			}
		})
	}
}

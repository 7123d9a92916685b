package schema

// set is strings without repeats, in their first order. It never changes.
type set struct {
	list []string
	has  map[string]bool
}

func newSet(texts []string) *set {
	s := &set{has: make(map[string]bool, len(texts))}
	for _, text := range texts {
		if !s.has[text] {
			s.has[text], s.list = true, append(s.list, text)
		}
	}
	return s
}

// filter returns the set itself if it keeps all, and nil if it keeps none.
func (s *set) filter(b *budget, keep func(string) bool) *set {
	b.spend(len(s.list))
	var kept []string
	for _, text := range s.list {
		if keep(text) {
			kept = append(kept, text)
		}
	}
	switch len(kept) {
	case 0:
		return nil
	case len(s.list):
		return s
	}
	return newSet(kept)
}

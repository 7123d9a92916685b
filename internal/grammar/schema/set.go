package schema

// set is strings without repeats, in their first order. It never changes.
type set struct {
	list []string
	has  map[string]bool
	cost int // of going through it, in steps
}

func newSet(texts []string) *set {
	s := &set{has: make(map[string]bool, len(texts))}
	for _, text := range texts {
		if s.cost += 1 + len(text)/64; !s.has[text] {
			s.has[text], s.list = true, append(s.list, text)
		}
	}
	return s
}

// listing returns the strings or numbers of a shape that is only a list of them, and else nil.
func listing(s shape) *set {
	switch s := s.(type) {
	case *textShape:
		if s.tests == nil {
			return s.only
		}
	case *numberShape:
		return s.only
	}
	return nil
}

// listShapes undoes listing.
func listShapes(k kind, texts []string) []shape {
	switch {
	case len(texts) == 0:
		return nil
	case k == kindNumber:
		return []shape{&numberShape{only: newSet(texts)}}
	}
	return []shape{&textShape{size: anySize, only: newSet(texts)}}
}

// filter returns the set itself if it keeps all, and nil if it keeps none.
func (s *set) filter(b *budget, keep func(string) bool) *set {
	b.spend(s.cost)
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

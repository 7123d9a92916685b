package grammar

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// Cache compiles formats for one vocabulary, and keeps them with all that their users have found out. When that
// passes its size it starts again with nothing, since any one grammar is quick to rebuild. It is safe for concurrent
// use.
type Cache struct {
	vocabulary *Vocabulary
	limit      int64
	// bytes have been allocated in this generation.
	bytes, generation atomic.Int64

	compiling *semaphore.Weighted

	mu       sync.Mutex
	grammars map[key]*Grammar
}

// Compilers is the number of formats that a cache compiles at once. One at the limits takes some 100 MB meanwhile.
const Compilers = 2

// NewCache returns one that holds about so many bytes.
func NewCache(v *Vocabulary, bytes int64) *Cache {
	compiling := semaphore.NewWeighted(Compilers)
	return &Cache{vocabulary: v, limit: bytes, compiling: compiling, grammars: map[key]*Grammar{}}
}

// Vocabulary returns the one that masks are made for.
func (c *Cache) Vocabulary() *Vocabulary { return c.vocabulary }

// Grammar is a compiled format. Its users take turns.
type Grammar struct {
	cache *Cache
	start *node

	mu         sync.Mutex
	automaton  automaton
	generation int64
}

// Find returns a format's grammar, or nil if that would have to be compiled.
func (c *Cache) Find(f *Format) *Grammar {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.grammars[f.key]
}

// Compile returns a format's grammar. ctx ends only the wait for its turn.
func (c *Cache) Compile(ctx context.Context, f *Format) (*Grammar, error) {
	if g := c.Find(f); g != nil {
		return g, nil
	}
	if err := c.compiling.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.compiling.Release(1)
	if g := c.Find(f); g != nil {
		return g, nil
	}
	g, err := c.compile(f)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.grammars[f.key] = g
	}
	return g, err
}

func (c *Cache) compile(f *Format) (*Grammar, error) {
	rule, err := f.read()
	if err != nil {
		return nil, err
	}
	g := &Grammar{cache: c, generation: c.generation.Load(), automaton: automaton{vocabulary: c.vocabulary}}
	a := &g.automaton
	if g.start, err = newCompiler(&a.pool, c.vocabulary.isSpecial).compile(rule); err != nil {
		return nil, err
	}
	if g.start == a.nothing {
		return nil, errNoText
	}
	interned := a.interned
	a.number()
	a.forget()
	a.interned = interned
	c.count(a)
	return g, nil
}

// count takes what an automaton has allocated.
func (c *Cache) count(a *automaton) {
	grown := int64(a.grown)
	if a.grown = 0; grown == 0 || c.bytes.Add(grown) <= c.limit {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.grammars)
	c.bytes.Store(0)
	c.generation.Add(1)
}

// use runs an operation on the automaton, and returns what is left of the steps that it may take.
func (g *Grammar) use(steps int, operation func(*automaton)) (left int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	a := &g.automaton
	if now := g.cache.generation.Load(); g.generation != now {
		g.generation = now
		a.forget()
	}
	defer g.cache.count(a)
	return a.within(steps, func() { operation(a) })
}

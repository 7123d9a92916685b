package grammar

// Checker answers questions about rules, which it compiles only once. All its answers together may take the work of
// one compilation. A tag is its text.
type Checker struct{ compiler *compiler }

func (c *Checker) compile(r *Rule) (*node, error) {
	if c.compiler == nil {
		c.compiler = newCompiler(&pool{}, func(string) bool { return false })
	}
	return c.compiler.compile(r)
}

// IsEmpty reports whether no text fits a rule.
func (c *Checker) IsEmpty(r *Rule) (bool, error) {
	n, err := c.compile(r)
	return err == nil && n == c.compiler.nothing, err
}

// Matches reports whether a text fits a rule.
func (c *Checker) Matches(r *Rule, text string) (bool, error) {
	n, _ := c.compile(r) // run repeats its error
	err := c.compiler.run(func() {
		for i := 0; i < len(text) && n != c.compiler.nothing; i++ {
			n, _ = c.compiler.derive(n, text[i], true)
		}
	})
	return err == nil && n.nullable, err
}

// Steps is the work so far, for [Took].
func (c *Checker) Steps() int {
	if c.compiler == nil {
		return 0
	}
	return (compileSteps - c.compiler.work) / 8 // the compiler's steps are shorter
}

// IsEmpty is for a single question.
func IsEmpty(r *Rule) (bool, error) { return new(Checker).IsEmpty(r) }

// Matches is for a single question.
func Matches(r *Rule, text string) (bool, error) { return new(Checker).Matches(r, text) }

package grammar

// columns are the classes of bytes that a grammar does not tell apart. A table with a column for each is a third the
// size of one with a column for each byte.
type columns struct {
	// column is by byte, from 1 to below width.
	column [256]int32
	width  int
	// leaders has the lowest byte of each class.
	leaders byteSet
}

// note makes each class lie all inside a set or all outside it.
func (c *columns) note(set byteSet) {
	var carry uint64
	for i, word := range set {
		c.leaders[i] |= word ^ (word<<1 | carry)
		carry = word >> 63
	}
}

// noteText gives each byte of a text a class of its own.
func (c *columns) noteText(text string) {
	for i := range len(text) {
		c.leaders.add(text[i])
		c.leaders.add(text[i] + 1)
	}
}

// number ends the noting.
func (c *columns) number() {
	c.leaders.add(0)
	var column int32
	for b := range c.column {
		column += int32(c.leaders[b/64] >> (b % 64) & 1)
		c.column[b] = column
	}
	c.width = int(column) + 1
}

package sim

// choices enumerates, depth first, the paths through a series of choices.
type choices struct {
	made []struct{ index, of int }
	next int
}

func (c *choices) choose(n int) int {
	if n == 1 {
		return 0
	}
	if c.next == len(c.made) {
		c.made = append(c.made, struct{ index, of int }{0, n})
	}
	c.next++
	return c.made[c.next-1].index
}

// advance moves to the next path, and reports whether there is one.
func (c *choices) advance() bool {
	c.next = 0
	for ; len(c.made) > 0; c.made = c.made[:len(c.made)-1] {
		if last := &c.made[len(c.made)-1]; last.index+1 < last.of {
			last.index++
			return true
		}
	}
	return false
}

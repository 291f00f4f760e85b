package main

import "fmt"

// A resourceAddr names an ephemeral block.
type resourceAddr struct{ typ, name string }

func (a resourceAddr) String() string { return "ephemeral." + a.typ + "." + a.name }

// An instanceAddr names one instance of an ephemeral block.
type instanceAddr struct {
	resourceAddr
	index int // noIndex if the block has no count
}

const noIndex = -1

func (a instanceAddr) String() string {
	if a.index == noIndex {
		return a.resourceAddr.String()
	}
	return fmt.Sprintf("%s[%d]", a.resourceAddr, a.index)
}

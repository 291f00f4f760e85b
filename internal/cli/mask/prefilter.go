package mask

import "encoding/binary"

const (
	prefixLength = 4
	hashBits     = 20
)

// A prefilter skips the places where no pattern can begin. An automaton of
// thousands of patterns outgrows the processor's cache, and waits for memory at
// every byte; this table does not.
type prefilter struct {
	hashes [1 << hashBits / 8]byte // a bit for the hash of each pattern's prefix
	keep   uint32                  // the bytes of a prefix that even the shortest pattern has
}

func newPrefilter(patterns []string) *prefilter {
	shortest := prefixLength
	for _, pattern := range patterns {
		shortest = min(shortest, len(pattern))
	}
	f := &prefilter{keep: uint32(uint64(1)<<(8*shortest) - 1)}
	for _, pattern := range patterns {
		var prefix [prefixLength]byte
		copy(prefix[:], pattern)
		h := f.hash(prefix[:])
		f.hashes[h/8] |= 1 << (h % 8)
	}
	return f
}

func (f *prefilter) hash(prefix []byte) uint32 {
	const fibonacci = 0x9e3779b1
	return (binary.LittleEndian.Uint32(prefix) & f.keep) * fibonacci >> (32 - hashBits)
}

// next returns the first place, from start on, where a pattern may begin. That
// includes the places too near the end to tell.
func (f *prefilter) next(text []byte, start int) int {
	for ; start+prefixLength <= len(text); start++ {
		if h := f.hash(text[start : start+prefixLength]); f.hashes[h/8]&(1<<(h%8)) != 0 {
			break
		}
	}
	return start
}

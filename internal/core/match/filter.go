package match

// A filter skips the places where no text of a set can begin. It has one bit for
// each hash of a prefix. Without it, masking a command's output would cost a map
// look-up for every byte, and be several times as slow.
type filter struct {
	bits  []uint64
	added int // since bits was made; prefixes that have left the set still count
}

// bitsPerPrefix is the least room for each prefix, so that few places pass by chance.
const bitsPerPrefix = 64

// add adds p, which is among all. A full filter is made anew from all.
func (f *filter) add(p prefix, all map[prefix]map[int]int) {
	f.added++
	if f.added*bitsPerPrefix <= len(f.bits)*64 {
		f.set(p)
		return
	}
	*f = filter{bits: make([]uint64, 2*len(all)*bitsPerPrefix/64), added: len(all)}
	for p := range all {
		f.set(p)
	}
}

func (f *filter) set(p prefix) {
	h := hash(p, f.bits)
	f.bits[h/64] |= 1 << (h % 64)
}

// hash gives the number of a bit, by Fibonacci hashing.
func hash(p prefix, bits []uint64) uint64 {
	return uint64(p*0x9e3779b1) * uint64(len(bits)*64) >> 32
}

// next returns the first place, from start on, where a text may begin. That
// includes the places too near the end to tell.
func (f *filter) next(text []byte, start int) int {
	bits := f.bits
	if len(bits) == 0 {
		return len(text)
	}
	for ; start+MinLength <= len(text); start++ {
		h := hash(prefixOf(text[start:start+MinLength]), bits)
		if bits[h/64]&(1<<(h%64)) != 0 {
			break
		}
	}
	return start
}

// Package draw turns a fuzzer's bytes into choices.
//
// Every input is valid. A zero byte, and the end of the input, always give the
// plainest choice, so a fuzzer that shortens an input also simplifies it.
package draw

// Bytes is the input that is left. Each choice uses up one byte.
type Bytes []byte

// Int returns a number from 0 to n-1.
func (b *Bytes) Int(n int) int {
	if len(*b) == 0 {
		return 0
	}
	v := int((*b)[0])
	*b = (*b)[1:]
	return v % n
}

// Chance reports true for one byte value in n.
func (b *Bytes) Chance(n int) bool { return b.Int(n) == n-1 }

// One returns one of the choices, of which the first should be the plainest.
func One[T any](b *Bytes, choices ...T) T { return choices[b.Int(len(choices))] }

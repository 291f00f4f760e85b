package addrs

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// InstanceKey tells the instances of one resource or module call apart. It is
// an [IntKey], a [StringKey] or [NoKey].
type InstanceKey interface {
	// String returns the key in brackets, as it stands in an address.
	String() string
	isInstanceKey()
}

// NoKey is the key of a block without count or for_each: the nil InstanceKey.
var NoKey InstanceKey

// IntKey is the key of an instance made by count.
type IntKey int

// StringKey is the key of an instance made by for_each.
type StringKey string

func (IntKey) isInstanceKey()    {}
func (StringKey) isInstanceKey() {}

// String returns the key in brackets, as in [0].
func (k IntKey) String() string { return string(appendKey(nil, k)) }

// String returns the key quoted and in brackets, as in ["a"]. Characters that
// do not print are escaped, so the result is safe on a terminal.
func (k StringKey) String() string { return string(appendKey(nil, k)) }

func appendKey(b []byte, key InstanceKey) []byte {
	switch k := key.(type) {
	case IntKey:
		return append(strconv.AppendInt(append(b, '['), int64(k), 10), ']')
	case StringKey:
		return append(appendQuoted(append(b, '['), string(k)), ']')
	}
	return b
}

// appendQuoted writes an HCL string literal. strconv's would not do: HCL has
// fewer escapes, and gives ${ and %{ a meaning.
func appendQuoted(b []byte, s string) []byte {
	const escaped, letters = "\n\r\t\"\\", `nrt"\`
	b = append(b, '"')
	for i, r := range s {
		switch n := strings.IndexRune(escaped, r); {
		case n >= 0:
			b = append(b, '\\', letters[n])
		case (r == '$' || r == '%') && strings.HasPrefix(s[i+1:], "{"):
			b = append(b, byte(r), byte(r))
		case unicode.IsPrint(r):
			b = utf8.AppendRune(b, r)
		case r <= 0xffff:
			b = fmt.Appendf(b, `\u%04x`, r)
		default:
			b = fmt.Appendf(b, `\U%08x`, r)
		}
	}
	return append(b, '"')
}

// keyKind lists the kinds of key in their order.
type keyKind byte

const (
	noKind keyKind = iota
	intKind
	stringKind
)

func splitKey(key InstanceKey) (keyKind, int, string) {
	switch k := key.(type) {
	case IntKey:
		return intKind, int(k), ""
	case StringKey:
		return stringKind, 0, string(k)
	}
	return noKind, 0, ""
}

func compareKeys(a, b InstanceKey) int {
	aKind, aInt, aString := splitKey(a)
	bKind, bInt, bString := splitKey(b)
	return cmp.Or(cmp.Compare(aKind, bKind), cmp.Compare(aInt, bInt), strings.Compare(aString, bString))
}

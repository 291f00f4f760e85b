package addrs

import (
	"cmp"
	"encoding/binary"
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

func appendKey(b []byte, key InstanceKey) []byte { return splitKey(key).appendTo(b) }

func (k keyParts) appendTo(b []byte) []byte {
	switch k.kind {
	case intKind:
		return append(strconv.AppendInt(append(b, '['), int64(k.n), 10), ']')
	case stringKind:
		return append(appendQuoted(append(b, '['), k.s), ']')
	}
	return b
}

// appendQuoted writes an HCL string literal. strconv's would not do: HCL has
// fewer escapes, and gives ${ and %{ a meaning.
func appendQuoted(b []byte, s string) []byte {
	const escaped, letters = "\n\r\t\"\\", `nrt"\`
	b = append(b, '"')
	for i, r := range s {
		if r < utf8.RuneSelf && r > '%' && r != '\\' && r != 0x7f {
			b = append(b, byte(r))
			continue
		}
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

// keyParts is a key outside its interface, where it needs no allocation.
type keyParts struct {
	kind keyKind
	n    int
	s    string
}

func splitKey(key InstanceKey) keyParts {
	switch k := key.(type) {
	case IntKey:
		return keyParts{kind: intKind, n: int(k)}
	case StringKey:
		return keyParts{kind: stringKind, s: string(k)}
	}
	return keyParts{}
}

func (k keyParts) join() InstanceKey {
	switch k.kind {
	case intKind:
		return IntKey(k.n)
	case stringKind:
		return StringKey(k.s)
	}
	return NoKey
}

func (k keyParts) compare(o keyParts) int {
	return cmp.Or(cmp.Compare(k.kind, o.kind), cmp.Compare(k.n, o.n), strings.Compare(k.s, o.s))
}

func (k keyParts) pack(b []byte) []byte {
	b = append(b, byte(k.kind))
	if k.kind == intKind {
		return binary.AppendVarint(b, int64(k.n))
	}
	return append(b, k.s...)
}

func unpackKey(packed string) keyParts {
	if kind := keyKind(packed[0]); kind != intKind {
		return keyParts{kind: kind, s: packed[1:]}
	}
	n, _ := binary.Varint([]byte(packed[1:]))
	return keyParts{kind: intKind, n: int(n)}
}

// Package intern keeps one copy of equal lists, for as long as anything uses it.
package intern

import (
	"bytes"
	"runtime"
	"slices"
	"sync"
	"unsafe"
	"weak"
)

// Long reports whether copies of the list are shared. A short one costs less to
// copy than to look up.
func Long[T any](list []T) bool { return len(list) > 8 }

// Lists hands out copies of lists, which must never be changed. It is safe for
// concurrent use, and keeps no copy alive. The zero value is ready to use.
type Lists[T comparable] struct {
	mu     sync.Mutex
	copies map[outline[T]][]weak.Pointer[T] // each points to a copy's first element
}

// An outline tells most lists apart without reading all of them.
type outline[T comparable] struct {
	length              int
	first, middle, last T
}

// maxPerOutline bounds the comparisons that one call makes.
const maxPerOutline = 8

// Copy returns a list equal to the given one, which the caller is then free to
// change. If the given list is a result of Copy, that takes constant time.
func (l *Lists[T]) Copy(list []T) []T {
	if !Long(list) {
		return slices.Clip(slices.Clone(list))
	}
	n := len(list)
	key := outline[T]{n, list[0], list[n/2], list[n-1]}
	l.mu.Lock()
	defer l.mu.Unlock()
	copies := l.copies[key]
	if slices.ContainsFunc(copies, func(p weak.Pointer[T]) bool { return p.Value() == &list[0] }) {
		return slices.Clip(list)
	}
	for _, p := range copies {
		// There is no weak slice, but the key has the length.
		if first := p.Value(); first != nil && equal(unsafe.Slice(first, n), list) {
			return unsafe.Slice(first, n)
		}
	}
	list = slices.Clip(slices.Clone(list))
	if len(copies) == maxPerOutline {
		copies = slices.Delete(copies, 0, 1)
	}
	if l.copies == nil {
		l.copies = map[outline[T]][]weak.Pointer[T]{}
	}
	l.copies[key] = append(copies, weak.Make(&list[0]))
	runtime.AddCleanup(&list[0], l.forget, key)
	return list
}

// equal compares two lists of the same length. The usual case is a list beside
// its own copy, which is the same byte for byte, and far quicker to compare so.
func equal[T comparable](a, b []T) bool {
	raw := func(list []T) []byte {
		return unsafe.Slice((*byte)(unsafe.Pointer(&list[0])), len(list)*int(unsafe.Sizeof(list[0])))
	}
	return bytes.Equal(raw(a), raw(b)) || slices.Equal(a, b)
}

// forget removes the entries of copies that have been collected.
func (l *Lists[T]) forget(key outline[T]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.copies[key] = slices.DeleteFunc(l.copies[key], func(p weak.Pointer[T]) bool { return p.Value() == nil })
	if len(l.copies[key]) == 0 {
		delete(l.copies, key)
	}
}

// An ID stands for a result of [Lists.Copy] as a map key. Lists with the same
// ID are equal.
type ID[T any] struct {
	first  *T
	length int
}

// IDOf returns the ID of a list.
func IDOf[T any](list []T) ID[T] {
	if len(list) == 0 {
		return ID[T]{}
	}
	return ID[T]{&list[0], len(list)}
}

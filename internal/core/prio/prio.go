// Package prio is a priority queue on container/heap whose entries can be moved
// and removed.
package prio

import (
	"cmp"
	"container/heap"
	"slices"
)

// An Entry is a value's place in at most one [Queue]. It must not be copied
// while it is there.
type Entry[P cmp.Ordered, V any] struct {
	Value V

	priority P
	arrival  uint64
	position int // counts from 1; 0 is outside the queue
}

// Priority returns what the entry was last set to.
func (e *Entry[P, V]) Priority() P { return e.priority }

// A Queue yields the lowest priority first, and equal ones in the order in which
// they were set. The zero value is empty.
type Queue[P cmp.Ordered, V any] struct {
	entries  entries[P, V]
	arrivals uint64
}

// First returns the entry that comes first, or nil.
func (q *Queue[P, V]) First() *Entry[P, V] {
	if len(q.entries) == 0 {
		return nil
	}
	return q.entries[0]
}

// Entries returns a copy of all entries, in no order.
func (q *Queue[P, V]) Entries() []*Entry[P, V] { return slices.Clone(q.entries) }

// Set adds e, or moves it if its priority has changed.
func (q *Queue[P, V]) Set(e *Entry[P, V], priority P) {
	if e.position > 0 && e.priority == priority {
		return
	}
	q.arrivals++
	e.priority, e.arrival = priority, q.arrivals
	if e.position > 0 {
		heap.Fix(&q.entries, e.position-1)
	} else {
		heap.Push(&q.entries, e)
	}
}

// Remove takes e out, if it is there.
func (q *Queue[P, V]) Remove(e *Entry[P, V]) {
	if e.position > 0 {
		heap.Remove(&q.entries, e.position-1)
	}
	if len(q.entries) == 0 {
		q.entries = nil // the memory of a burst is given back
	}
}

// entries implements [heap.Interface].
type entries[P cmp.Ordered, V any] []*Entry[P, V]

func (h entries[P, V]) Len() int { return len(h) }

func (h entries[P, V]) Less(i, j int) bool {
	a, b := h[i], h[j]
	return a.priority < b.priority || a.priority == b.priority && a.arrival < b.arrival
}

func (h entries[P, V]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i+1, j+1
}

func (h *entries[P, V]) Push(x any) {
	e := x.(*Entry[P, V])
	*h = append(*h, e)
	e.position = len(*h)
}

func (h *entries[P, V]) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	*h, e.position = slices.Delete(*h, last, last+1), 0
	return e
}

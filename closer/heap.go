package closer

// A heapEntry is embedded in the items of a [heapOf], so that one can be found
// in it. Unlike an element of container/list, it costs no allocation.
type heapEntry struct {
	position int32 // counts from 1; 0 is outside the heap
}

func (e *heapEntry) entry() *heapEntry { return e }
func (e *heapEntry) inHeap() bool      { return e.position > 0 }
func (e *heapEntry) index() int        { return int(e.position) - 1 }

type heapItem[T any] interface {
	entry() *heapEntry
	before(other T) bool
}

// heapOf implements container/heap's Interface.
type heapOf[T heapItem[T]] []T

func (h heapOf[T]) Len() int           { return len(h) }
func (h heapOf[T]) Less(i, j int) bool { return h[i].before(h[j]) }

func (h heapOf[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].entry().position, h[j].entry().position = int32(i+1), int32(j+1)
}

func (h *heapOf[T]) Push(item any) {
	*h = append(*h, item.(T))
	item.(T).entry().position = int32(len(*h))
}

func (h *heapOf[T]) Pop() any {
	item := (*h)[len(*h)-1]
	*h, item.entry().position = (*h)[:len(*h)-1], 0
	return item
}

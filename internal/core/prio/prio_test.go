package prio

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAgainstAStableSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	entries := make([]Entry[int, struct{}], 50)
	var q Queue[int, struct{}]
	var want []*Entry[int, struct{}]
	for range 10_000 {
		e, priority := &entries[random.IntN(len(entries))], random.IntN(12)
		if len(want) > 0 && random.IntN(2) == 0 {
			e = want[0]
		}
		if at := slices.Index(want, e); at >= 0 && priority != e.Priority() {
			want = slices.Delete(want, at, at+1)
		}
		if priority >= 10 {
			q.Remove(e)
		} else {
			q.Set(e, priority)
		}
		if priority < 10 && !slices.Contains(want, e) {
			want = append(want, e)
		}
		slices.SortStableFunc(want, func(a, b *Entry[int, struct{}]) int { return a.Priority() - b.Priority() })
		if len(q.Entries()) != len(want) || len(want) > 0 && q.First() != want[0] {
			t.Fatalf("%v is the first of %d, want the first of %v", q.First(), len(q.Entries()), want)
		}
	}
}

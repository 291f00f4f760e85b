package depends

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/tflease/tflease/addrs"
)

func address(n int) addrs.ConfigResource {
	return addrs.ConfigResource{Resource: addrs.Resource{Name: strconv.Itoa(n)}}
}

// A naive lease is all that the naive graph knows.
type naive struct {
	Member[*naive]
	resource int
	inputs   []int
	matches  bool
}

func leadsTo(all []*naive, from, to int, seen map[int]bool) bool {
	if from == to || seen[from] {
		return from == to
	}
	seen[from] = true
	return slices.ContainsFunc(all, func(l *naive) bool {
		return l.resource == from && slices.ContainsFunc(l.inputs, func(input int) bool { return leadsTo(all, input, to, seen) })
	})
}

func TestAgainstANaiveGraph(t *testing.T) {
	const resources = 6
	for seed := range uint64(200) {
		var g Graph[*naive]
		var all []*naive
		random := rand.New(rand.NewPCG(seed, 0))
		for range 40 {
			if i := random.IntN(len(all) + 4); i < len(all) {
				g.Remove(&all[i].Member)
				all = slices.Delete(all, i, i+1)
			} else {
				l := &naive{resource: random.IntN(resources), matches: random.IntN(2) == 0}
				var list []addrs.ConfigResource
				for range random.IntN(3) {
					input := random.IntN(resources)
					l.inputs, list = append(l.inputs, input), append(list, address(input))
				}
				g.Add(&l.Member, l, address(l.resource), list)
				clear(list)
				all = append(all, l)
			}
			search := g.Search(func(l *naive) bool { return l.matches })
			for n := range resources {
				want := slices.ContainsFunc(all, func(l *naive) bool {
					return l.matches && slices.Contains(l.inputs, n) && !leadsTo(all, n, l.resource, map[int]bool{})
				})
				if res := g.Find(address(n)); (res != nil && search.Any(res)) != want {
					t.Fatalf("seed %d: resource %d should have a matching dependent: %v", seed, n, want)
				}
			}
		}
		for _, l := range all {
			g.Remove(&l.Member)
		}
		if len(g.resources)+len(g.recent) > 0 {
			t.Fatalf("seed %d: %d resources and %d lists are left", seed, len(g.resources), len(g.recent))
		}
	}
}

package run

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/eval"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// readsPerCheck is how many leases a spot check looks at, on average.
const readsPerCheck = 64

// leaseGroup is the open instances of one block.
type leaseGroup struct {
	count int
	addr  func(i int) addrs.AbsResourceInstance
	at    hcl.Range
}

// leaseSet is a set of blocks that have open instances. Nodes that stand on the
// same blocks share one, so that many blocks on many others cost no more than
// their sum. Nil is the empty set.
type leaseSet struct {
	id        uint64
	groups    []*leaseGroup
	instances int
	checks    atomic.Int64
	addresses func() []addrs.ConfigResource
}

// leaseSets makes the sets of one opening.
type leaseSets struct {
	lastID atomic.Uint64
	mu     sync.Mutex
	unions map[string]*leaseSet // by the ids of their parts
}

func (ls *leaseSets) of(group leaseGroup) *leaseSet { return ls.newSet([]*leaseGroup{&group}) }

func (ls *leaseSets) newSet(groups []*leaseGroup) *leaseSet {
	set := &leaseSet{id: ls.lastID.Add(1), groups: groups}
	for _, g := range groups {
		set.instances += g.count
	}
	set.addresses = sync.OnceValue(func() []addrs.ConfigResource {
		list := make([]addrs.ConfigResource, len(groups))
		for i, g := range groups {
			list[i] = g.addr(0).ConfigResource()
		}
		return list
	})
	return set
}

// union may reorder and overwrite parts.
func (ls *leaseSets) union(parts []*leaseSet) *leaseSet {
	parts = slices.DeleteFunc(parts, func(part *leaseSet) bool { return part == nil })
	slices.SortFunc(parts, func(a, b *leaseSet) int { return cmp.Compare(a.id, b.id) })
	parts = slices.Compact(parts)
	switch len(parts) {
	case 0:
		return nil
	case 1:
		return parts[0]
	}
	var key []byte
	for _, part := range parts {
		key = binary.AppendUvarint(key, part.id)
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if set := ls.unions[string(key)]; set != nil {
		return set
	}
	var groups []*leaseGroup
	seen := map[*leaseGroup]bool{}
	for _, part := range parts {
		for _, g := range part.groups {
			if !seen[g] {
				seen[g], groups = true, append(groups, g)
			}
		}
	}
	if ls.unions == nil {
		ls.unions = map[string]*leaseSet{}
	}
	ls.unions[string(key)] = ls.newSet(groups)
	return ls.unions[string(key)]
}

// dependsOn gives the same slice each time, so that the tracker and the
// guardian keep it once.
func (s *leaseSet) dependsOn() []addrs.ConfigResource {
	if s == nil {
		return nil
	}
	return s.addresses()
}

// spotCheck is checkLive for each block, but for a large set only on some calls,
// so that what a call costs does not grow with the set.
func (t *task) spotCheck(s *leaseSet) bool {
	if s == nil {
		return true
	}
	earlier := s.checks.Add(1) - 1
	if earlier%int64(1+s.instances/readsPerCheck) != 0 {
		return true
	}
	return !slices.ContainsFunc(s.groups, func(g *leaseGroup) bool { return !t.checkLive(*g) })
}

// checkLive makes an error of a lease that has been lost, whose value the
// evaluator still holds.
func (t *task) checkLive(g leaseGroup) bool {
	for i := range g.count {
		addr := g.addr(i)
		if _, live := t.tracker.InstanceValue(addr); !live {
			reported := t.lost.Swap(true) // everything that needs it finds the same
			if !reported {
				lost := diag.Errorf(nil, "Lease lost", "%s expired or could not be renewed before its value was used.", addr)
				t.report(eval.OfInstance(addr, eval.Placed(lost, g.at)))
			}
			return false
		}
	}
	return true
}

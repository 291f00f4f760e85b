package engine

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// readsPerCheck is how many leases a spot check looks at, on average.
const readsPerCheck = 64

// leaseSet is a set of ephemeral blocks that have open instances. Nodes that
// stand on the same blocks share one. Nil is the empty set.
type leaseSet struct {
	id        uint64
	blocks    []*openBlock
	instances int
	checks    atomic.Int64
	addresses func() []addrs.ConfigResource
}

// leaseSets makes the sets of one walk.
type leaseSets struct {
	lastID atomic.Uint64
	mu     sync.Mutex
	unions map[string]*leaseSet // by the ids of their parts
}

func (ls *leaseSets) of(blocks ...*openBlock) *leaseSet {
	set := &leaseSet{id: ls.lastID.Add(1), blocks: blocks}
	for _, b := range blocks {
		set.instances += b.total
	}
	set.addresses = sync.OnceValue(func() []addrs.ConfigResource {
		list := make([]addrs.ConfigResource, len(blocks))
		for i, b := range blocks {
			list[i] = b.node.addr()
		}
		return ephemeral.ShareDependsOn(list)
	})
	return set
}

func (ls *leaseSets) union(parts []*leaseSet) *leaseSet {
	var key []byte
	for _, part := range parts {
		key = binary.AppendUvarint(key, part.id)
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if set := ls.unions[string(key)]; set != nil {
		return set
	}
	var blocks []*openBlock
	seen := map[*openBlock]bool{}
	for _, part := range parts {
		for _, b := range part.blocks {
			if !seen[b] {
				seen[b], blocks = true, append(blocks, b)
			}
		}
	}
	if ls.unions == nil {
		ls.unions = map[string]*leaseSet{}
	}
	ls.unions[string(key)] = ls.of(blocks...)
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

// leasesUnder gathers the leases that v's dependencies stand on. Its provider
// is one of them, which is what orders closing across providers.
func (w *walk) leasesUnder(v *vertex) *leaseSet {
	var parts []*leaseSet
	seen := map[*leaseSet]bool{}
	for _, dep := range v.deps {
		if set := w.results[dep].leases; set != nil && !seen[set] {
			seen[set], parts = true, append(parts, set)
		}
	}
	switch len(parts) {
	case 0:
		return nil
	case 1:
		return parts[0]
	}
	return w.leaseSets.union(parts)
}

// spotCheck is checkLive, but for a large set only on some calls, so that what
// a call costs does not grow with the set.
func (w *walk) spotCheck(s *leaseSet) bool {
	if s == nil || w.pass != opening || (s.checks.Add(1)-1)%int64(1+s.instances/readsPerCheck) != 0 {
		return true
	}
	for _, b := range s.blocks {
		if !w.checkLive(b) {
			return false
		}
	}
	return true
}

// checkLive makes an error of a lease that has been lost, whose value the walk
// still holds.
func (w *walk) checkLive(b *openBlock) bool {
	for i := range b.total {
		addr := b.addr(i)
		if _, live := w.tracker.InstanceValue(addr); !live {
			if !w.lost.Swap(true) { // everything that needs it finds the same
				w.report(ofInstance(addr, diag.Errorf(&b.node.resource.Range, "Lease lost",
					"%s expired or could not be renewed before its value was used.", addr)))
			}
			return false
		}
	}
	return true
}

// finishOpening is the last look at the leases and their providers before the
// values are handed over. From then on, the end of such a provider is reported.
func (w *walk) finishOpening(nodes []node) {
	var processes []*process
	seen := map[*process]bool{}
	for _, n := range nodes {
		b := w.results[n].block
		if b == nil || !b.node.leases() || b.total == 0 {
			continue
		}
		if !w.checkLive(b) {
			return
		}
		if !seen[b.process] {
			seen[b.process], processes = true, append(processes, b.process)
		}
	}
	for _, p := range processes {
		w.report(w.ScrubDiagnostics(p.provider.Err()))
	}
	if !w.failed.Load() && w.ctx.Err() == nil {
		for _, p := range processes {
			w.watch(p)
		}
	}
}

package engine

import (
	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
)

// leases are the open instances of an ephemeral block. There is at least one.
type leases struct {
	node      *node
	instances []addrs.AbsResourceInstance
}

// leasesUnder gathers the leases that n's dependencies stand on. Its provider
// is one of them, which is what orders closing across providers.
func (w *walk) leasesUnder(n *node) []*leases {
	if len(n.deps) == 1 {
		return w.results[n.deps[0]].leases
	}
	var all []*leases
	seen := map[*leases]bool{}
	for _, dep := range n.deps {
		for _, l := range w.results[dep].leases {
			if !seen[l] {
				seen[l], all = true, append(all, l)
			}
		}
	}
	return all
}

// checkLive makes an error of a lease that has been lost, whose value the walk
// still holds.
func (w *walk) checkLive(blocks []*leases) bool {
	for _, l := range blocks {
		for _, addr := range l.instances {
			if _, live := w.tracker.InstanceValue(addr); !live {
				if !w.lost.Swap(true) { // everything that needs it finds the same
					w.report(ofInstance(addr, diag.Errorf(&l.node.resource.Range, "Lease lost",
						"%s expired or could not be renewed before its value was used.", addr)))
				}
				return false
			}
		}
	}
	return true
}

// checkAllLive is the last look before the values are handed over.
func (w *walk) checkAllLive() {
	for _, n := range w.graph.nodes {
		if n.resource != nil && !n.resource.Data && !w.checkLive(w.results[n].leases) {
			return
		}
	}
	for _, p := range w.lessors() {
		w.report(w.ScrubDiagnostics(p.Err()))
	}
}

// lessors gives the providers that hold leases, by NAME or NAME.ALIAS.
func (w *walk) lessors() map[string]*provider.Provider {
	providers := map[string]*provider.Provider{}
	for n, res := range w.results {
		if len(res.leases) == 1 && res.leases[0].node == n {
			providers[n.resource.Provider] = w.results[n.host].provider
		}
	}
	return providers
}

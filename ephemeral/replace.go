package ephemeral

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/depends"
	"github.com/tflease/tflease/internal/core/fault"
)

const cannotReplace = "Cannot replace ephemeral resource instance"

// A request is one call of Replace. The tracker's lock guards it.
type request struct {
	pending    map[*series]struct{}    // those that it named, until they answer
	joined     []*series               // those, and the dependents whose failure it would report
	dependents *depends.Search[*lease] // joins each that it visits
	wave       uint64                  // the last that has one of its successors
	failed     bool
	findings   []finding
}

// replaceable reports whether the lease's instance may still get a successor.
func (l *lease) replaceable() bool {
	return l.gen != nil && l.gen.series != nil && !l.gen.series.halted
}

// join has req told of the end of the next attempt of s.
func (req *request) join(s *series) {
	if !slices.Contains(s.requests, req) {
		s.requests, req.joined = append(s.requests, req), append(req.joined, s)
	}
}

// Replace replaces the given instances now, and then what depends on them. With no
// address, it replaces every instance that has a Reopen.
//
// It blocks until each has a successor and their wave is ready for
// [Resources.NextWave], or it or a dependent has failed once, or ctx ends. A
// failure is an error here, and is retried like any other. A replacement that gives
// the same lease and value is a warning. An address that is not open or has no
// Reopen is an error too, and then nothing is replaced.
func (r *Resources) Replace(ctx context.Context, instances ...addrs.AbsResourceInstance) hcl.Diagnostics {
	ctx = r.prepare(ctx)
	req := &request{pending: map[*series]struct{}{}}
	req.dependents = r.graph.Search(func(l *lease) bool {
		if l.replaceable() {
			req.join(l.gen.series)
		}
		return false
	})
	r.mu.Lock()
	r.force(req, instances)
	r.unlock()
	err := r.waitUntil(ctx, func() bool { return len(req.pending) == 0 && (req.failed || r.waves.latest >= req.wave) })

	r.mu.Lock()
	for _, s := range req.joined {
		s.requests = slices.DeleteFunc(s.requests, func(other *request) bool { return other == req })
	}
	r.mu.Unlock()
	diags := report(req.findings, new(describer))
	if err != nil {
		diags = append(diags, fault.Error(FaultCancelled, "Replacement not awaited", fmt.Sprintf("The wait for the successors ended: %v.", err)))
	}
	return diags
}

// force starts the replacements, unless one of them is impossible.
func (r *Resources) force(req *request, instances []addrs.AbsResourceInstance) {
	var leases []*lease
	if len(instances) == 0 {
		leases = slices.DeleteFunc(slices.Collect(maps.Values(r.current)), func(l *lease) bool { return !l.replaceable() })
	}
	for _, addr := range instances {
		var l *lease
		if validKey(addr.Resource.Key) {
			l = r.current[r.instance(&addr)]
		}
		reason := "It has no Reopen, or its context has ended."
		if l == nil || l.closing != nil {
			reason = "No instance with this address is open."
		} else if l.replaceable() {
			leases = append(leases, l)
			continue
		}
		req.findings = append(req.findings, finding{addr: addr, resolved: hcl.Diagnostics{fault.Error(FaultMisuse, cannotReplace, reason)}})
	}
	if len(req.findings) > 0 {
		return
	}
	for _, l := range leases {
		req.pending[l.gen.series] = struct{}{}
		req.join(l.gen.series)
		r.planner.Force(l.gen.plan)
	}
}

// answer tells the calls of Replace that wait for s what has come of it: diags, or
// a successor if there are none. It needs the lock.
func (r *Resources) answer(s *series, diags hcl.Diagnostics) {
	for _, req := range s.requests {
		switch _, named := req.pending[s]; {
		case diags == nil:
			req.wave = r.planner.PendingWave()
			req.dependents.Any(s.current.Resource)
		case named || diags.HasErrors() && !s.halted:
			req.failed = req.failed || diags.HasErrors()
			req.findings = append(req.findings, finding{addr: s.current.addr(), lease: s.current, diags: diags})
		}
		delete(req.pending, s)
		if len(req.pending) == 0 {
			r.broadcast()
		}
	}
	s.requests = nil
}

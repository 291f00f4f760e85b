package run

import (
	"context"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/eval"
)

// A Snapshot is what one evaluation of the request gave.
type Snapshot struct {
	Values []Value // the ephemeral outputs, by name, and then the exports
	// Targets are the values of the leases that targets name, always in the same
	// order, to tell whether they have changed.
	Targets []cty.Value
	// Generations are those that both came from.
	Generations Generations
}

// Snapshot evaluates the request anew after a successful Open, from the current
// generation of each lease. It is empty if there is an error.
func (e *Engine) Snapshot(ctx context.Context) (Snapshot, hcl.Diagnostics) {
	return e.snapshotAfter(ctx, func() {})
}

// snapshotAfter is Snapshot, with a change to make first in the same turn.
func (e *Engine) snapshotAfter(ctx context.Context, change func()) (s Snapshot, diags hcl.Diagnostics) {
	t := e.newTask(ctx, Hooks{})
	ok := t.inTurn(func() bool {
		s.Generations, e.leasesRead = e.currentGenerations(), map[addrs.AbsResourceInstance]cty.Value{}
		defer func() { e.leasesRead = nil }()
		change()
		nodes, targets := t.plan.Requested(), e.targets()
		for _, target := range targets {
			nodes = append(nodes, target.Block)
		}
		if !t.refresh(nodes) {
			return false
		}
		e.addSuccessorsRead(s.Generations)
		for _, target := range targets {
			for _, i := range target.numbers {
				s.Targets = append(s.Targets, target.results[i])
			}
		}
		s.Values, diags = t.values.Requested(ctx)
		return t.report(diags)
	})
	if !ok || t.stopped() {
		s = Snapshot{}
	}
	return s, t.diagnostics()
}

// A target is the instances of one block that the request's targets name.
type target struct {
	*block
	numbers []int
}

func (e *Engine) targets() (targets []target) {
	for _, n := range e.plan.Nodes {
		if b, ok := n.(*eval.Block); ok && b.Ephemeral() {
			if numbers := e.graph.Targeted(b, e.blocks[b].instances); len(numbers) > 0 {
				targets = append(targets, target{e.blocks[b], numbers})
			}
		}
	}
	return targets
}

// readLease gives the current value of a lease. All values are read through it,
// so that a snapshot can tell which generation it has.
func (e *Engine) readLease(addr addrs.AbsResourceInstance) cty.Value {
	val, _ := e.tracker.InstanceValue(addr)
	if e.leasesRead != nil {
		e.leasesRead[addr] = val
	}
	return val
}

// addSuccessorsRead moves g, which is from the start of the turn, on to those
// successors that have arrived in time to be read. A Reopen needs the turn to
// begin, so no instance gets two while it is held.
func (e *Engine) addSuccessorsRead(g Generations) {
	for addr, number := range e.currentGenerations() {
		if read, ok := e.leasesRead[addr]; ok && number > g[addr] {
			if val, _ := e.tracker.InstanceValue(addr); val.RawEquals(read) {
				g[addr] = number
			}
		}
	}
}

package guardian

import (
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"

	"github.com/tflease/tflease/internal/host/proc"
)

// maxSuccessors keeps a guardian that dies at once from being started for ever.
const maxSuccessors = 3

// outlive deals with the end of the guardian. Its plugins' processes have died
// with it, so their descendants are killed and their calls fail. If anything is
// left to guard, a successor takes it over.
func (l *link) outlive(cause error) {
	l.mu.Lock()
	plugins := make(map[*Plugin]proc.Job, len(l.plugins))
	for _, p := range l.plugins {
		plugins[p] = p.latest
	}
	failed := slices.Collect(maps.Values(l.calls))
	if !l.ended && l.successors < maxSuccessors && l.needsGuardian() && l.startGuardian() == nil {
		l.successors++
		failed = slices.DeleteFunc(failed, (*Call).resumable)
		l.handOver()
	} else {
		l.ended = true
	}
	l.mu.Unlock()

	var sweeping sync.WaitGroup
	for p, job := range plugins {
		sweeping.Go(func() { p.abandon(job, cause) })
	}
	sweeping.Wait()

	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range failed {
		if l.calls[c.id] == c {
			c.finish(report{Code: codes.Unavailable, Text: cause.Error()})
		}
	}
}

// needsGuardian is called with l.mu held.
func (l *link) needsGuardian() bool {
	for _, o := range l.guarded {
		if !o.Dir.ForPlugins {
			return true
		}
	}
	for _, p := range l.plugins {
		if p.adoptable() && len(p.leases) > 0 {
			return true
		}
	}
	return false
}

// adoptable reports whether a new guardian could close the plugin's leases.
func (p *Plugin) adoptable() bool { return p.launch.Fresh && !p.stopping }

// resumable reports whether a new guardian should make the call again.
func (c *Call) resumable() bool {
	return c.kind == callClose && c.plugin.adoptable() && !c.cancelled
}

// handOver tells a new guardian what its predecessor knew, and repeats the
// Close calls that were in flight. It is called with l.mu held.
func (l *link) handOver() {
	for _, o := range l.guarded {
		l.send(o)
	}
	for _, list := range l.lists {
		l.send(list.definition())
	}
	for _, p := range l.plugins {
		if !p.adoptable() {
			continue
		}
		l.send(order{Kind: adoptPlugin, ID: p.id, Launch: &p.launch, Request: p.configuration})
		for lease := range p.leases {
			l.send(order{Kind: adoptLease, ID: lease.id, Plugin: p.id, Record: lease.record(), Private: newPrivateData(lease.private)})
		}
	}
	for _, c := range l.calls {
		if c.resumable() {
			l.send(order{Kind: callClose, ID: c.id, Plugin: c.plugin.id, Lease: c.lease.id, Request: c.request})
		}
	}
}

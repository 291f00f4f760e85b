package guardian

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// maxSuccessors keeps a guardian that dies at once from being started for ever.
const maxSuccessors = 3

// handOverTimeout bounds the wait for a successor to read, which holds up every call and Stop.
const handOverTimeout = 500 * time.Millisecond

// lostWith is the crash of a plugin whose guardian has died.
func lostWith(cause error) *Crash {
	return &Crash{What: "was lost because " + cause.Error(), GuardianLost: true}
}

// outlive deals with the end of the guardian. Its plugins' processes have died
// with it, so their descendants are killed and their calls fail. If the link is
// still in use, a successor takes over.
func (l *link) outlive(cause error) {
	l.mu.Lock()
	plugins := slices.Collect(maps.Values(l.plugins))
	l.mu.Unlock()
	var killing sync.WaitGroup
	for _, p := range plugins {
		killing.Go(func() { p.kill() })
	}
	killing.Wait()

	l.mu.Lock()
	if time.Since(l.guardian.began) > shortLife {
		l.successors = 0
	}
	if !l.ended && l.successors < maxSuccessors && l.startGuardian() == nil {
		l.successors++
		l.handOver()
	} else {
		l.end()
	}
	// Only now does the host learn of the loss, since it may die of the news.
	crash := lostWith(cause)
	for _, p := range l.plugins {
		offer(p.handshake, cause)
		if p.job.Marker != "" || p.launch.Running.Attached {
			p.noteCrash(crash)
		}
	}
	for _, c := range l.calls {
		c.finish(failed(crash))
	}
	mirrors := slices.Collect(maps.Keys(l.mirrors))
	l.mu.Unlock()

	for _, m := range mirrors {
		m.follow()
	}
}

// end leaves the link without a guardian for good. It is called with l.mu held.
func (l *link) end() {
	l.ended = true
	for _, p := range l.plugins {
		if p.stop != nil {
			p.stop.settle(true)
			offer(p.stopped, nil)
		}
	}
}

// handOver tells a new guardian what its predecessor knew, and waits until that is
// in the pipe, where it outlives the host. It is called with l.mu held.
func (l *link) handOver() {
	for _, o := range l.guarded {
		l.send(o)
	}
	for id, pipe := range l.drained {
		_ = l.sendPipe(id, pipe) // It fails if the pipe has been closed.
	}
	lists, stops := make(map[*sharedList]bool), make(map[*Stopping]bool)
	for _, p := range l.plugins {
		l.send(order{Kind: inheritPlugin, ID: p.id, Launch: &p.launch, Request: p.configuration})
		for _, lease := range p.leases {
			if list := lease.dependsOn; list != nil && !lists[list] {
				lists[list] = true
				l.send(list.definition())
			}
			l.send(order{Kind: inheritLease, ID: lease.id, Plugin: p.id, Name: lease.name(), Private: newPrivateData(lease.private), RenewAt: lease.renewAt})
		}
		if p.stop != nil {
			stops[p.stop] = true
		}
	}
	for stop := range stops {
		l.send(stop.order)
	}
	select {
	case <-l.guardian.orders.put():
	case <-time.After(handOverTimeout):
	}
}

package guardian

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/tflease/tflease/internal/host/proc"
)

// ErrNotReaped is the error for a plugin that was killed, and never seen to exit.
var ErrNotReaped = errors.New("the process was killed, but its exit was not confirmed in time")

// Stopping is the host's view of a sweep that it has asked for.
type Stopping struct {
	plugins []*Plugin
	link    *link // nil if all of them have lost their guardian for good
	order   order
	settled chan struct{} // gets a value when the sweep has ended or is lingering

	// These are guarded by link.mu.
	swept   bool
	answers map[*Lease]Answer // to the sweep's latest Close of each lease
}

// A Leftover is a lease that was still open when its plugin was told to stop.
type Leftover struct {
	Plugin *Plugin
	Lease  *Lease

	Closed   bool
	Answered bool // a Close of the sweep has ended, with Answer
	Answer   Answer

	// Reported says that a caller of [Lease.Close] has already been given a failure.
	Reported bool
}

// Stop has the guardian close the leases of some plugins as it would after the
// host's death, and then end the plugins, each within exitGrace. From now on
// their calls fail. The caller means to wait closeTime for the closes, and must
// then call [Plugin.AwaitExit] on each plugin.
func Stop(plugins []*Plugin, closeTime, exitGrace time.Duration) *Stopping {
	s := &Stopping{
		plugins: plugins, settled: make(chan struct{}, 1), answers: make(map[*Lease]Answer),
		order: order{Kind: stopPlugins, ID: lastID.Add(1), Stop: &stopRecord{CloseTime: closeTime, ExitGrace: exitGrace}},
	}
	for _, p := range plugins {
		s.order.Stop.Plugins = append(s.order.Stop.Plugins, p.id)
	}
	for _, p := range plugins {
		p.link.mu.Lock()
		p.stop = s
		if p.link.ended {
			offer(p.stopped, nil)
		} else {
			s.link = p.link // At most one link has a guardian.
		}
		p.link.mu.Unlock()
	}
	if s.link != nil {
		s.link.mu.Lock()
		defer s.link.mu.Unlock()
		s.link.send(s.order)
	}
	return s
}

// hear is called with link.mu held.
func (s *Stopping) hear(p *Plugin, r report) {
	if r.Kind != closeTried {
		s.settle(r.Kind == swept)
	} else if l := p.leases[r.Lease]; l != nil {
		s.answers[l] = r.Result.answer()
		if r.Result.Change == closed {
			l.closed = true
			l.drop()
		}
	}
}

// settle is called with link.mu held.
func (s *Stopping) settle(swept bool) {
	s.swept = s.swept || swept
	offer(s.settled, struct{}{})
}

// Wait waits for the closes until ctx ends, and returns what has become of the
// leases. If goesOn is set, the sweep has not ended: it is still retrying a
// Close, or waiting for the answer to an Open.
func (s *Stopping) Wait(ctx context.Context) (leftovers []Leftover, goesOn bool) {
	if s.link != nil {
		defer s.link.await()()
		await(ctx, s.settled)
	}
	byLease := make(map[*Lease]Leftover)
	for _, p := range s.plugins {
		p.link.mu.Lock()
		for _, l := range p.leases {
			byLease[l] = Leftover{Plugin: p, Lease: l, Reported: l.closeSent}
		}
		p.link.mu.Unlock()
	}
	if s.link != nil {
		s.link.mu.Lock()
		defer s.link.mu.Unlock()
		for l, answer := range s.answers {
			byLease[l] = Leftover{Plugin: l.plugin, Lease: l, Closed: l.closed, Answered: true, Answer: answer, Reported: l.closeSent}
		}
		goesOn = !s.swept && s.hasWork()
	}
	return slices.Collect(maps.Values(byLease)), goesOn
}

// hasWork reports whether any lease is open or being opened. If none is, a sweep
// that has not ended has a guardian that is stuck. It is called with link.mu held.
func (s *Stopping) hasWork() bool {
	for _, c := range s.link.calls {
		if c.kind == callOpen && c.plugin.stop == s {
			return true
		}
	}
	return slices.ContainsFunc(s.plugins, func(p *Plugin) bool { return p.link == s.link && len(p.leases) > 0 })
}

// AwaitExit waits until the guardian has ended a plugin that was told to stop.
// If ctx ends first, it kills the plugin from here, which can take a few seconds
// more, and the error is [ErrNotReaped]. It returns the processes that could not
// be ended. Call it once.
func (p *Plugin) AwaitExit(ctx context.Context) (survivors []int, err error) {
	l := p.link
	done := l.await()
	select {
	case survivors = <-p.stopped:
	case <-ctx.Done():
		survivors, err = p.kill(), ErrNotReaped
	}
	done()

	l.mu.Lock()
	delete(l.plugins, p.id)
	p.markDone()
	for _, lease := range p.leases {
		lease.drop()
	}
	for _, c := range l.calls {
		if c.plugin == p {
			c.finish(failed(ErrStopped))
		}
	}
	endpoint := p.endpoint
	l.mu.Unlock()

	removeSocket(endpoint)
	_ = os.RemoveAll(p.launch.SocketDir) // It is ours, and nothing is left to write to it.
	l.unguard(p.dirID)
	l.release(ctx)
	return slices.Compact(slices.Sorted(slices.Values(survivors))), err
}

// kill ends what is left of the plugin's process, when its guardian cannot.
func (p *Plugin) kill() (survivors []int) {
	p.link.mu.Lock()
	job := p.job
	p.link.mu.Unlock()
	if job.Marker == "" {
		return nil
	}
	return proc.Sweep(job.Root, job.Marker)
}

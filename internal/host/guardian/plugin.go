package guardian

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

// ErrNotReaped is why a plugin is Done that was killed and never seen to exit.
var ErrNotReaped = errors.New("the process was killed, but its exit was not confirmed in time")

// A Plugin is the host's handle on a process that the guardian runs for it.
type Plugin struct {
	link      *link
	id, dirID uint64
	launch    Launch
	log       func(line string)

	handshake chan error // gets the outcome, once
	stopped   chan []int // gets the processes that Stop could not end
	done      chan struct{}
	ending    sync.Once
	exit      proc.Exit
	err       error

	// These are guarded by link.mu.
	first, latest proc.Job // they differ once there has been a fresh process
	endpoint      wire.Endpoint
	configuration []byte // the request of the Configure that succeeded
	leases        map[*Lease]struct{}
	stopping      bool
}

// StartPlugin has a plugin started, without waiting for it. Its output, but for
// the handshake, goes to log. That may be nil, and must not block. Unless there
// is an error, the caller must call Stop.
func StartPlugin(launch Launch, log func(line string)) (*Plugin, error) {
	l, err := acquire()
	if err != nil {
		return nil, err
	}
	p := &Plugin{
		link: l, id: lastID.Add(1), launch: launch, log: log, leases: make(map[*Lease]struct{}),
		handshake: make(chan error, 1), stopped: make(chan []int, 1), done: make(chan struct{}),
	}
	p.launch.Logs = log != nil
	if !launch.Running.Attached {
		if p.launch.SocketDir, p.dirID, err = l.mkSocketDir(); err != nil {
			l.release(context.Background())
			return nil, err
		}
	}
	l.mu.Lock()
	lost := l.ended
	l.plugins[p.id] = p
	l.send(order{Kind: startPlugin, ID: p.id, Launch: &p.launch})
	l.mu.Unlock()
	if lost {
		p.end(proc.Exit{}, ErrLost)
	}
	return p, nil
}

// Ready waits for the plugin's handshake, and returns where it listens. Call it
// once, before any call.
func (p *Plugin) Ready(ctx context.Context) (wire.Endpoint, error) {
	l := p.link
	l.mu.Lock()
	l.starting++
	l.keepAwake()
	l.mu.Unlock()

	var err error
	select {
	case err = <-p.handshake:
	case <-ctx.Done():
		err = fmt.Errorf("it sent no plugin handshake: %w", context.Cause(ctx))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.starting--
	return p.endpoint, err
}

// SocketDir returns the private folder that holds the plugin's socket.
func (p *Plugin) SocketDir() string { return p.launch.SocketDir }

// Done is closed when the process and its descendants have ended. A fresh
// process does not count.
func (p *Plugin) Done() <-chan struct{} { return p.done }

// Exit waits for Done, and says how the plugin ended. The error is set if the
// guardian was lost, or did not confirm the end.
func (p *Plugin) Exit() (proc.Exit, error) {
	<-p.done
	return p.exit, p.err
}

func (p *Plugin) hear(r report) {
	switch r.Kind {
	case started:
		p.link.mu.Lock()
		defer p.link.mu.Unlock()
		p.latest = r.Job
		if p.first.Marker == "" {
			p.first = r.Job
		}
	case ready:
		p.link.mu.Lock()
		defer p.link.mu.Unlock()
		p.endpoint = *r.Endpoint
		offer(p.handshake, nil)
	case notReady:
		offer(p.handshake, errors.New(r.Text))
	case logged:
		p.log(r.Text)
	case exited:
		p.end(r.Exit, nil)
	case stopped:
		if len(r.Exit.Survivors) > 0 { // The plugin may be among them, with no exit to report.
			p.end(proc.Exit{}, nil)
		}
		offer(p.stopped, r.Exit.Survivors)
	}
}

// offer sends a value unless the channel is full.
func offer[T any](c chan<- T, value T) {
	select {
	case c <- value:
	default:
	}
}

// abandon kills what is left of the plugin's process, which its guardian can no
// longer do.
func (p *Plugin) abandon(job proc.Job, cause error) {
	var survivors []int
	if job.Marker != "" {
		survivors = proc.Sweep(job.Root, job.Marker)
	}
	p.end(proc.Exit{Survivors: survivors}, cause)
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	if p.stopping {
		offer(p.stopped, survivors)
	}
}

func (p *Plugin) end(exit proc.Exit, err error) {
	p.ending.Do(func() {
		if !p.launch.Fresh { // A fresh process needs the folder.
			p.removeSockets()
		}
		p.exit, p.err = exit, err
		if err != nil {
			offer(p.handshake, err)
		}
		close(p.done)
	})
}

func (p *Plugin) removeSockets() {
	p.link.mu.Lock()
	endpoint := p.endpoint
	p.link.mu.Unlock()
	removeSocket(endpoint)
	_ = os.RemoveAll(p.launch.SocketDir) // It is ours, and nothing is left to write to it.
}

// Stop has the plugin asked to exit, and killed unless it does so within grace.
// If the guardian has not confirmed that when ctx ends, Stop kills from here,
// which can take a few seconds more. It returns the processes that could not be
// ended. The plugin's leases are forgotten. Call it once.
func (p *Plugin) Stop(ctx context.Context, grace time.Duration) (survivors []int) {
	l := p.link
	l.mu.Lock()
	p.stopping = true
	if l.ended {
		offer(p.stopped, nil)
	}
	l.send(order{Kind: stopPlugin, ID: p.id, Grace: grace})
	l.mu.Unlock()

	select {
	case survivors = <-p.stopped:
	case <-ctx.Done():
		l.mu.Lock()
		job := p.latest
		l.mu.Unlock()
		p.abandon(job, ErrNotReaped)
	}
	exit, _ := p.Exit()
	p.removeSockets()

	l.mu.Lock()
	delete(l.plugins, p.id)
	for lease := range p.leases {
		lease.drop()
	}
	for _, c := range l.calls {
		if c.plugin == p {
			c.finish(unanswered(errStopped))
		}
	}
	l.mu.Unlock()
	l.unguard(p.dirID)
	l.release(ctx)
	return slices.Compact(slices.Sorted(slices.Values(append(survivors, exit.Survivors...))))
}

package guardian

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tflease/tflease/internal/core/latch"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

// A Plugin is the host's handle on a provider that the guardian runs for it. It
// outlasts the provider's processes.
type Plugin struct {
	link      *link
	id, dirID uint64
	launch    Launch
	output    Output

	handshake chan error    // gets how the first start went
	stopped   chan []int    // gets the processes that could not be ended
	done      chan struct{} // closed under link.mu

	// These are guarded by link.mu.
	job           proc.Job        // the latest process
	alive         context.Context // ends when that crashes
	endAlive      context.CancelCauseFunc
	endpoint      wire.Endpoint // of the first process
	configuration []byte        // the request of the Configure that succeeded
	leases        map[uint64]*Lease
	claims        map[identity]*Lease
	crashes       Crashes
	stop          *Stopping // nil until it is told to stop
}

// Output takes the lines that a plugin prints. Either function may be nil, and
// neither may block or call this package.
type Output struct {
	Log    func(line string)
	Notice func(text string) // gets the rest of a line that begins with [wire.NoticeMark]
}

// Crashes sums up the crashes of a plugin's processes, but for those at a shutdown.
type Crashes struct {
	Count       int
	First, Last *Crash
}

// StartPlugin has a plugin started, without waiting for it. Unless there is an
// error, the caller must [Stop] it.
func StartPlugin(launch Launch, output Output) (*Plugin, error) {
	l, err := acquire()
	if err != nil {
		return nil, err
	}
	p := &Plugin{
		link: l, id: lastID.Add(1), launch: launch, output: output,
		leases: make(map[uint64]*Lease), claims: make(map[identity]*Lease),
		handshake: make(chan error, 1), stopped: make(chan []int, 1), done: make(chan struct{}),
	}
	p.alive, p.endAlive = context.WithCancelCause(context.Background())
	p.launch.Logs = output.Log != nil
	if !launch.Running.Attached {
		p.launch.SocketDir, p.dirID, err = l.mkSocketDir()
		if err != nil {
			l.release(context.Background())
			return nil, err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.plugins[p.id] = p
	l.send(order{Kind: startPlugin, ID: p.id, Launch: &p.launch})
	if l.ended {
		offer(p.handshake, errLost)
	}
	return p, nil
}

// Ready waits for the handshake of the plugin's first process, and returns where
// that listens. Call it once, before any call.
func (p *Plugin) Ready(ctx context.Context) (wire.Endpoint, error) {
	defer p.link.await()()
	var err error
	select {
	case err = <-p.handshake:
	case <-ctx.Done():
		err = fmt.Errorf("it sent no plugin handshake: %w", context.Cause(ctx))
	}
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	return p.endpoint, err
}

// SocketDir returns the private folder that holds the plugin's socket.
func (p *Plugin) SocketDir() string { return p.launch.SocketDir }

// Done is closed when the plugin's first process and its descendants have ended.
func (p *Plugin) Done() <-chan struct{} { return p.done }

// Crashes does not wait for the guardian.
func (p *Plugin) Crashes() Crashes {
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	return p.crashes
}

// HasLeases reports whether any of the plugin's leases is open.
func (p *Plugin) HasLeases() bool {
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	return len(p.leases) > 0
}

// hear is called with link.mu held.
func (p *Plugin) hear(r report) {
	switch r.Kind {
	case started:
		p.job = r.Job
	case ready:
		if p.endpoint.Version == 0 {
			p.endpoint = *r.Endpoint
			offer(p.handshake, nil)
		} else if !r.Endpoint.Attached {
			p.alive, p.endAlive = context.WithCancelCause(context.Background())
		}
	case notReady:
		p.job = proc.Job{} // The guardian kills it at once.
		offer(p.handshake, errors.New(r.Text))
	case logged:
		p.output.Log(r.Text)
	case noticed:
		if p.output.Notice != nil {
			p.output.Notice(r.Text)
		}
	case crashed:
		p.noteCrash(r.Crash)
	case closeTried, lingering, swept:
		p.stop.hear(p, r)
	case stopped:
		p.job = proc.Job{}
		p.markDone()
		offer(p.stopped, r.Survivors)
	}
}

// noteCrash is called with link.mu held.
func (p *Plugin) noteCrash(crash *Crash) {
	defer p.markDone()
	endAlive := p.endAlive
	p.job = proc.Job{}
	if crash.Shutdown {
		// Its leases are about to be closed. They are lost only if the run goes on after all.
		time.AfterFunc(p.launch.Limits.Shutdown, func() { endAlive(crash) })
		return
	}
	p.crashes.Count++
	p.crashes.Last = crash
	if p.crashes.First == nil {
		p.crashes.First = crash
	}
	if !p.launch.Running.Attached {
		endAlive(crash)
	}
}

// markDone is called with link.mu held.
func (p *Plugin) markDone() {
	if !latch.Closed(p.done) {
		close(p.done)
	}
}

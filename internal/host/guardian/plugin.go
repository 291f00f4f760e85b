package guardian

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

// A Plugin is the host's handle on a process that the guardian runs for it.
type Plugin struct {
	// SocketDir is a private folder, with a path short enough for a socket.
	SocketDir string

	link      *link
	id, dirID uint64
	log       func(line string)

	greeting chan string
	surveyed chan struct{}
	done     chan struct{}
	ending   sync.Once
	exit     proc.Exit
	err      error

	mu       sync.Mutex
	process  proc.ID
	marker   string // empty until Start
	endpoint wire.Endpoint
}

// NewPlugin prepares for a plugin whose output, but for its first line, goes to
// log. That may be nil, and must not block. The caller must call Stop.
func NewPlugin(log func(line string)) (*Plugin, error) {
	l, err := acquire()
	if err != nil {
		return nil, err
	}
	p := &Plugin{
		link: l, id: lastID.Add(1), log: log,
		greeting: make(chan string, 1), surveyed: make(chan struct{}, 1), done: make(chan struct{}),
	}
	if p.SocketDir, p.dirID, err = l.mkSocketDir(); err != nil {
		l.release(context.Background())
		return nil, err
	}
	return p, nil
}

// Start has the process started, without waiting. If that fails, Done is closed.
func (p *Plugin) Start(spec proc.Spec) {
	p.mu.Lock()
	p.marker = spec.Marker
	p.mu.Unlock()
	p.link.mu.Lock()
	lost := p.link.plugins == nil
	if !lost {
		p.link.plugins[p.id] = p
	}
	p.link.mu.Unlock()
	if lost {
		p.end(proc.Exit{}, ErrLost)
		return
	}
	p.tell(order{Kind: startPlugin, ID: p.id, Spec: spec, Logs: p.log != nil})
}

// tell sends an order whose failure needs no handling: the guardian is then
// dead, and Done follows.
func (p *Plugin) tell(o order) { _ = p.link.send(o) }

// Greeting gives the first line of the plugin's stdout, once.
func (p *Plugin) Greeting() <-chan string { return p.greeting }

// Done is closed when the process and its descendants have ended.
func (p *Plugin) Done() <-chan struct{} { return p.done }

// Exit waits for Done, and says how the plugin ended. The error is set if it
// never started, or if the guardian was lost.
func (p *Plugin) Exit() (proc.Exit, error) {
	<-p.done
	return p.exit, p.err
}

// Connected tells the guardian how to reach the plugin. It must come before Opened.
func (p *Plugin) Connected(endpoint wire.Endpoint, limits Limits) {
	p.mu.Lock()
	p.endpoint = endpoint
	p.mu.Unlock()
	p.tell(order{Kind: connectPlugin, ID: p.id, Endpoint: endpoint, Limits: limits})
}

// A LeaseID names a lease on the guardian's books. Later leases have higher ones.
type LeaseID uint64

// Opened puts a lease on the books. Once it has returned nil, the lease is
// closed even if the host is killed.
func (p *Plugin) Opened(addr addrs.AbsResourceInstance, dependsOn []addrs.ConfigResource, private []byte) (LeaseID, error) {
	record := leaseRecord{Plugin: p.id, TypeName: addr.Resource.Resource.Type, Addr: addr.String(), Private: newPrivateData(private)}
	for _, dependency := range dependsOn {
		record.DependsOn = append(record.DependsOn, dependency.String())
	}
	id := lastID.Add(1)
	return LeaseID(id), p.link.send(order{Kind: openLease, ID: id, Lease: record})
}

// Renewed replaces a lease's private data.
func (p *Plugin) Renewed(id LeaseID, private []byte) {
	p.tell(order{Kind: renewLease, ID: uint64(id), Lease: leaseRecord{Private: newPrivateData(private)}})
}

// Closed takes a lease off the books.
func (p *Plugin) Closed(id LeaseID) { p.tell(order{Kind: forget, ID: uint64(id)}) }

func (p *Plugin) hear(r report) {
	switch r.Kind {
	case started:
		p.mu.Lock()
		p.process = r.Process
		p.mu.Unlock()
	case greeted:
		p.greeting <- r.Text
	case logged:
		p.log(r.Text)
	case surveyed:
		p.surveyed <- struct{}{}
	case notStarted:
		p.end(proc.Exit{}, errors.New(r.Text))
	case exited:
		p.end(r.Exit, nil)
	}
}

// abandon does the work of a guardian that cannot.
func (p *Plugin) abandon(cause error) {
	p.mu.Lock()
	process, marker := p.process, p.marker
	p.mu.Unlock()
	p.end(proc.Exit{Survivors: proc.Sweep(process, marker)}, cause)
}

func (p *Plugin) end(exit proc.Exit, err error) {
	p.ending.Do(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		removeSocket(p.endpoint)
		_ = os.RemoveAll(p.SocketDir) // It is ours, and nothing is left to write to it.
		p.exit, p.err = exit, err
		close(p.done)
	})
}

// ErrNotReaped is why a plugin is Done that was killed and never seen to exit.
var ErrNotReaped = errors.New("the process was killed, but its exit was not confirmed in time")

// Stop calls ask, if that is not nil, and kills the plugin unless it exits
// within grace. If the guardian has not confirmed that when ctx ends, Stop kills
// from here, which can take a few seconds more. Call it once.
func (p *Plugin) Stop(ctx context.Context, ask func(), grace time.Duration) {
	p.mu.Lock()
	running := p.marker != ""
	p.mu.Unlock()
	if !running {
		p.end(proc.Exit{}, nil)
	}
	forgotten := make(chan struct{})
	go func() { // Orders can block on a guardian that is frozen.
		defer close(forgotten)
		if ask != nil {
			p.ask(ask, grace)
		}
		p.tell(order{Kind: killPlugin, ID: p.id})
		<-p.done
		p.tell(order{Kind: forget, ID: p.id})
		p.tell(order{Kind: forget, ID: p.dirID})
	}()
	select {
	case <-forgotten:
	case <-ctx.Done():
		select {
		case <-p.done:
		default:
			p.abandon(ErrNotReaped)
		}
	}
	p.link.release(ctx)
}

func (p *Plugin) ask(ask func(), grace time.Duration) {
	over := time.After(grace)
	p.tell(order{Kind: surveyPlugin, ID: p.id})
	for {
		select {
		case <-p.surveyed:
			go ask()
		case <-p.done:
			return
		case <-over:
			return
		}
	}
}

package guardian

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

// Hosted is a lease that can say which process opened it. The Impl that package
// provider returns is one.
type Hosted interface {
	// Process returns the plugin's process, and the entry of its environment
	// that its descendants inherit. Both are zero if tflease did not start it.
	Process() (root proc.ID, marker string)
}

// A Subject is what an Open is to open.
type Subject struct {
	// Addr has only its type set if the lease has no known address. The lease is
	// then taken to depend on all that were opened before it.
	Addr addrs.AbsResourceInstance

	DependsOn []addrs.ConfigResource

	// Secrets are the parts of the configuration that must not be shown.
	Secrets []string
}

// A Lease is the host's copy of an entry in the guardian's books. Its calls are
// made with the latest private data.
type Lease struct {
	plugin *Plugin

	// These are guarded by link.mu.
	id        uint64
	addr      addrs.AbsResourceInstance
	dependsOn *sharedList // nil if it is empty
	private   []byte
	renewAt   time.Time
	alive     context.Context // ends with the process that opened it
	claim     identity        // zero unless Claim has been given an ID
	closeSent bool            // by Close, whose caller has been told how that went
	closed    bool

	forgetting *time.Timer // see closeFailed
	forgotten  *Answer     // to any further Close, once it has left the books unclosed
}

// forgetAfter is far longer than a tracker waits between two calls of Close. Tests shorten it.
var forgetAfter = 10 * time.Minute

// Open begins an Open. Whatever it opens is closed even if the host is killed
// before the answer. Cancelling it would lose that answer.
func (p *Plugin) Open(subject Subject, request []byte) *Call {
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	l := &Lease{plugin: p, addr: subject.Addr, dependsOn: p.link.share(subject.DependsOn)}
	return p.begin(order{Kind: callOpen, Request: request, Name: l.name(), ConfigSecrets: subject.Secrets}, l)
}

// name is called with link.mu held.
func (l *Lease) name() leaseName {
	resource := l.addr.Resource.Resource
	n := leaseName{TypeName: resource.Type}
	if resource.Mode == addrs.EphemeralResourceMode {
		n.Addr, n.Resource = l.addr.String(), l.addr.ConfigResource().String()
	}
	if l.dependsOn != nil {
		n.DependsOn = l.dependsOn.id
	}
	return n
}

// drop takes the lease off the host's books. It is called with link.mu held.
func (l *Lease) drop() {
	p := l.plugin
	delete(p.leases, l.id)
	if p.claims[l.claim] == l {
		delete(p.claims, l.claim)
	}
	p.link.unshare(l.dependsOn)
	l.dependsOn = nil
	if l.forgetting != nil {
		l.forgetting.Stop()
	}
}

// closeFailed keeps the books from growing with each generation that cannot be
// closed. A lease leaves them a while after the last Close, if that failed for
// good or the lease has expired by then. It is called with link.mu held.
func (l *Lease) closeFailed(answer Answer) {
	terms, _ := wire.ReadTerms(l.private)
	wait := forgetAfter
	if !errors.Is(callError(answer.Response, answer.Err), closer.ErrFinal) {
		if terms.ExpiresAt.IsZero() {
			return
		}
		wait += min(max(time.Until(terms.ExpiresAt), 0), math.MaxInt64-wait)
	}
	if l.forgetting != nil {
		l.forgetting.Stop()
	}
	p := l.plugin
	l.forgetting = time.AfterFunc(wait, func() {
		p.link.mu.Lock()
		defer p.link.mu.Unlock()
		if p.leases[l.id] == l && p.stop == nil {
			l.forget(answer)
		}
	})
}

// Disown takes a lease off the books, unless a Close has been sent. It is for one
// that a later Open has given again, and that is closed as that one.
func (l *Lease) Disown() {
	p := l.plugin
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	if p.leases[l.id] == l && p.stop == nil && !l.closeSent {
		l.forget(Answer{})
	}
}

// forget takes the lease off both sides' books. It is called with link.mu held.
func (l *Lease) forget(toClose Answer) {
	l.forgotten = &toClose
	l.drop()
	l.plugin.link.send(order{Kind: forget, ID: l.id})
}

// SetAddr gives an anonymous lease its address and dependencies.
func (l *Lease) SetAddr(addr addrs.AbsResourceInstance, dependsOn []addrs.ConfigResource) {
	link := l.plugin.link
	link.mu.Lock()
	defer link.mu.Unlock()
	if l.plugin.leases[l.id] == l {
		l.addr, l.dependsOn = addr, link.share(dependsOn)
		link.send(order{Kind: nameLease, ID: l.id, Name: l.name()})
	}
}

// Claim says that the host is going to use a lease with this ID, which may be
// empty, and returns the Lease to use. If an earlier Open gave the same instance
// the same ID, that is the earlier Lease, brought up to date: a tracker closes
// only one of the two, and may keep either.
func (l *Lease) Claim(id string) *Lease {
	if id == "" {
		return l
	}
	p := l.plugin
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	if p.leases[l.id] != l {
		return l
	}
	l.claim = identity{l.addr.String(), id}
	earlier := p.claims[l.claim]
	if earlier == nil || earlier.closeSent {
		p.claims[l.claim] = l
		return l
	}
	p.link.send(order{Kind: forget, ID: earlier.id})
	delete(p.leases, earlier.id)
	p.link.unshare(earlier.dependsOn)
	earlier.id, earlier.dependsOn = l.id, l.dependsOn
	earlier.private, earlier.renewAt, earlier.alive = l.private, l.renewAt, l.alive
	p.leases[l.id] = earlier
	return earlier
}

// A LeaseState is what the host knows of a lease at one moment.
type LeaseState struct {
	Addr    addrs.AbsResourceInstance
	Private []byte    // of the last successful Open or Renew; it must not be changed
	RenewAt time.Time // likewise
	Closed  bool      // a Close has succeeded

	// Alive ends, with a [*Crash] as its cause, if the process that opened the lease dies.
	Alive context.Context
}

// State does not wait for the guardian.
func (l *Lease) State() LeaseState {
	l.plugin.link.mu.Lock()
	defer l.plugin.link.mu.Unlock()
	return LeaseState{Addr: l.addr, Private: l.private, RenewAt: l.renewAt, Closed: l.closed, Alive: l.alive}
}

// String names the lease, and keeps its private data from being printed.
func (l *Lease) String() string {
	l.plugin.link.mu.Lock()
	defer l.plugin.link.mu.Unlock()
	return l.name().String()
}

// Backend names the lease's plugin, as [closer.Task.Backend] wants.
func (l *Lease) Backend() string { return backend(l.plugin.id) }

func backend(plugin uint64) string { return fmt.Sprint("provider ", plugin) }

// Process implements [Hosted]. After a crash, it returns the plugin's latest process.
func (l *Lease) Process() (root proc.ID, marker string) {
	l.plugin.link.mu.Lock()
	defer l.plugin.link.mu.Unlock()
	return l.plugin.job.Root, l.plugin.job.Marker
}

// Renew begins a Renew, which cancels an earlier one that is still running. It
// returns nil if a Close has been sent.
func (l *Lease) Renew() *Call {
	l.plugin.link.mu.Lock()
	defer l.plugin.link.mu.Unlock()
	if l.closeSent || l.closed {
		return nil
	}
	return l.plugin.begin(order{Kind: callRenew}, l)
}

// Close makes a Close call as [Call.WaitOrCancel] does, unless one that is in
// flight or an earlier one succeeds. It cancels a Renew that is still running.
func (l *Lease) Close(ctx context.Context) (Answer, bool) { return l.close(ctx, callClose) }

func (l *Lease) close(ctx context.Context, kind orderKind) (Answer, bool) {
	mu := &l.plugin.link.mu
	mu.Lock()
	if l.closed || ctx.Err() != nil {
		defer mu.Unlock()
		return Answer{}, l.closed
	}
	if l.forgotten != nil {
		defer mu.Unlock()
		return *l.forgotten, true
	}
	l.closeSent = l.closeSent || kind == callClose && l.plugin.stop == nil
	c := l.plugin.begin(order{Kind: kind}, l)
	mu.Unlock()
	return c.WaitOrCancel(ctx)
}

// Discard closes a lease that the host will not use, with retries for as long as
// one Close may take. If that fails, the sweep tries again and tells of it.
func (l *Lease) Discard() {
	config := l.plugin.launch.Limits.closerConfig()
	config.Timeout = config.CallTimeout
	_ = closer.Run(context.Background(), config, []closer.Task[int]{{Closer: closer.Func(func(ctx context.Context) error {
		answer, ok := l.close(ctx, callDiscard)
		if !ok {
			return context.Cause(ctx)
		}
		return callError(answer.Response, answer.Err)
	})}})
}

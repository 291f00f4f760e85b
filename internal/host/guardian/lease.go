package guardian

import (
	"context"
	"fmt"
	"sync"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/core/intern"
	"github.com/tflease/tflease/internal/host/proc"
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

	// DependsOn must never change. Leases that share it pay for it once.
	DependsOn []addrs.ConfigResource

	// Secrets are the parts of the configuration that must not be shown.
	Secrets []string
}

// A Lease is the host's copy of an entry in the guardian's books. Its methods
// take an encoded request, or nil for one with the latest private data.
type Lease struct {
	plugin    *Plugin
	id        uint64
	addr      addrs.AbsResourceInstance
	dependsOn *sharedList // nil if it is empty

	// These are guarded by link.mu.
	private    []byte
	closing    *Call // the Close in flight
	closeTried bool
	closed     bool
	dropped    bool
}

// A sharedList is a list of resources that the guardian has been told once, for
// all the leases that depend on them.
type sharedList struct {
	id        uint64
	key       intern.ID[addrs.ConfigResource]
	resources []string
	users     int
}

func (s *sharedList) definition() order {
	return order{Kind: defineList, ID: s.id, Resources: s.resources}
}

// share is called with l.mu held.
func (l *link) share(resources []addrs.ConfigResource) *sharedList {
	if len(resources) == 0 {
		return nil
	}
	key := intern.IDOf(resources)
	list := l.lists[key]
	if list == nil {
		list = &sharedList{id: lastID.Add(1), key: key, resources: make([]string, len(resources))}
		for i, resource := range resources {
			list.resources[i] = resource.String()
		}
		l.lists[key] = list
		l.send(list.definition())
	}
	list.users++
	return list
}

// Open begins an Open. Whatever it opens is closed even if the host is killed
// before the answer. Cancelling it would lose that answer.
func (p *Plugin) Open(subject Subject, request []byte) *Call {
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	lease := &Lease{plugin: p, addr: subject.Addr, dependsOn: p.link.share(subject.DependsOn)}
	record := lease.record()
	record.Secrets = subject.Secrets
	return p.begin(order{Kind: callOpen, Request: request, Record: record}, lease)
}

func (l *Lease) record() leaseRecord {
	resource := l.addr.Resource.Resource
	r := leaseRecord{TypeName: resource.Type}
	if resource.Mode == addrs.EphemeralResourceMode {
		r.Addr, r.Resource = l.addr.String(), l.addr.ConfigResource().String()
	}
	if l.dependsOn != nil {
		r.DependsOn = l.dependsOn.id
	}
	return r
}

// drop takes the lease off the host's books. It is called with link.mu held.
func (l *Lease) drop() {
	if l.dropped {
		return
	}
	l.dropped = true
	delete(l.plugin.leases, l)
	if list := l.dependsOn; list != nil {
		list.users--
		if list.users == 0 {
			delete(l.plugin.link.lists, list.key)
			l.plugin.link.send(order{Kind: forget, ID: list.id})
		}
	}
}

// Addr returns the address that the lease was opened with.
func (l *Lease) Addr() addrs.AbsResourceInstance { return l.addr }

// String names the lease, and keeps its private data from being printed.
func (l *Lease) String() string { return l.record().name() }

// Backend names the lease's plugin, as [closer.Task.Backend] wants.
func (l *Lease) Backend() string { return backend(l.plugin.id) }

func backend(plugin uint64) string { return fmt.Sprint("provider ", plugin) }

// Process implements [Hosted].
func (l *Lease) Process() (root proc.ID, marker string) {
	l.plugin.link.mu.Lock()
	defer l.plugin.link.mu.Unlock()
	return l.plugin.first.Root, l.plugin.first.Marker
}

// Private returns the private data of the last successful Open or Renew. The
// caller must not change it.
func (l *Lease) Private() []byte {
	l.plugin.link.mu.Lock()
	defer l.plugin.link.mu.Unlock()
	return l.private
}

// Closed reports whether a Close has succeeded.
func (l *Lease) Closed() bool {
	l.plugin.link.mu.Lock()
	defer l.plugin.link.mu.Unlock()
	return l.closed
}

// Renew begins a Renew, or returns nil if a Close has been sent. Without a
// request, it cancels an earlier Renew that is still running.
func (l *Lease) Renew(request []byte) *Call {
	l.plugin.link.mu.Lock()
	defer l.plugin.link.mu.Unlock()
	if l.closing != nil || l.closeTried {
		return nil
	}
	return l.plugin.begin(order{Kind: callRenew, Request: request}, l)
}

// Close waits for a Close that is in flight. Then, unless one has succeeded, it
// makes its own, as [Call.WaitOrCancel] does. Without a request, it cancels a
// Renew that is still running.
func (l *Lease) Close(ctx context.Context, request []byte) (Answer, bool) {
	mu := &l.plugin.link.mu
	for {
		mu.Lock()
		earlier := l.closing
		switch {
		case l.closed:
			mu.Unlock()
			return Answer{}, true
		case ctx.Err() != nil:
			mu.Unlock()
			return Answer{}, false
		case earlier == nil:
			c := l.plugin.begin(order{Kind: callClose, Request: request}, l)
			mu.Unlock()
			return c.WaitOrCancel(ctx)
		}
		mu.Unlock()
		earlier.Wait(ctx)
	}
}

// Unclosed returns the plugin's leases on which no Close has ended yet.
func (p *Plugin) Unclosed() (leases []*Lease) {
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	for lease := range p.leases {
		if !lease.closeTried {
			leases = append(leases, lease)
		}
	}
	return leases
}

// CloseLeases closes leases from the host, as the guardian would. It returns the
// last error of each lease, which may be nil. A lease is stale if a Renew was
// still in flight at its first Close.
func CloseLeases(leases []*Lease, limits Limits, closeOne func(ctx context.Context, l *Lease, stale bool) error) []error {
	renewing := renewals(leases)
	leftovers := make([]leftover, len(leases))
	for i, l := range leases {
		var busy chan struct{}
		if c := renewing[l]; c != nil {
			busy = c.done
		}
		stale := sync.OnceValue(func() bool { return busy != nil && !isClosed(busy) })
		leftovers[i] = leftover{
			id: l.id, plugin: l.plugin.id, record: l.record(), busy: busy,
			closer: closer.Func(func(ctx context.Context) error { return closeOne(ctx, l, stale()) }),
		}
		if l.dependsOn != nil {
			leftovers[i].dependsOn = l.dependsOn.resources
		}
	}
	return closeLeftovers(leftovers, limits)
}

// renewals returns the latest Renew in flight of each of the leases that has one.
func renewals(leases []*Lease) map[*Lease]*Call {
	links := make(map[*link]bool)
	for _, l := range leases {
		links[l.plugin.link] = true
	}
	latest := make(map[*Lease]*Call)
	for l := range links {
		l.mu.Lock()
		for _, c := range l.calls {
			if other := latest[c.lease]; c.kind == callRenew && (other == nil || other.id < c.id) {
				latest[c.lease] = c
			}
		}
		l.mu.Unlock()
	}
	return latest
}

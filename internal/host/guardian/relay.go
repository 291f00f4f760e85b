package guardian

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/core/bound"
	"github.com/tflease/tflease/internal/core/latch"
	"github.com/tflease/tflease/internal/host/wire"
)

// CrashWait is how long a broken connection waits for news of a crash, which
// explains it better.
const CrashWait = 2 * time.Second

var errClosed = status.Error(codes.FailedPrecondition, "the lease has been closed")

// A relay is a call in flight, as the guardian knows it.
type relay struct {
	id      uint64 // zero for a call of the guardian's own
	kind    orderKind
	plugin  *served
	lease   *entry // nil unless it opens, renews or closes one
	method  string // callOther
	request []byte
	began   time.Time
	cancel  context.CancelFunc
	givenUp bool // by the guardian's renewal; guarded by server.mu

	done   chan struct{}
	result result // set once done
}

func (c *relay) isOwn() bool   { return c.id == 0 }
func (c *relay) isClose() bool { return c.kind == callClose || c.kind == callDiscard }

// relayForHost begins the call that an order asks for. It is called with s.mu held.
func (s *server) relayForHost(o order) {
	c := &relay{id: o.ID, kind: o.Kind, plugin: s.plugins[o.Plugin], lease: s.leases[o.Lease], method: o.Method, request: o.Request}
	refuse := func(r result) { s.reports.put(report{Kind: answered, ID: o.ID, Result: r}) }
	switch {
	case c.plugin == nil || c.plugin.sweeping:
		refuse(failed(ErrStopped))
	case c.lease == nil && c.isClose():
		refuse(result{Change: closed})
	case c.lease == nil && c.kind == callRenew:
		refuse(failed(errClosed))
	default:
		if c.kind == callOpen {
			c.lease = s.newEntry(o, c.plugin)
		}
		if c.isClose() && c.lease.firstClose.IsZero() {
			c.lease.firstClose = time.Now()
		}
		s.calls[c.id] = c
		s.begin(c)
	}
}

// callOwn begins a Renew or Close that no host has asked for. It is called with s.mu held.
func (s *server) callOwn(kind orderKind, l *entry) *relay {
	c := &relay{kind: kind, plugin: l.plugin, lease: l}
	s.begin(c)
	return c
}

// begin is called with s.mu held.
func (s *server) begin(c *relay) {
	ctx, cancel := context.WithCancel(context.Background())
	c.began, c.cancel, c.done = time.Now(), cancel, make(chan struct{})
	var earlier *relay
	if c.kind == callRenew {
		earlier, c.lease.renewing = c.lease.renewing, c
	}
	go func() {
		var r result
		var p *process
		switch {
		case c.kind == callRenew:
			r, p = s.renew(ctx, c, earlier)
		case c.isClose():
			r = s.close(ctx, c)
		default:
			r, p = s.send(ctx, c)
		}
		s.finish(c, r, p)
	}()
}

// renew sends a Renew once the earlier one, if any, has ended. A host that has
// woken is first given what the guardian's own renewals came to. It would take one
// failure for the end of the lease, since the expiry that it knows has passed.
func (s *server) renew(ctx context.Context, c, earlier *relay) (result, *process) {
	c.supersede(ctx, earlier)
	s.mu.Lock()
	c.request = c.lease.leaseRequest()
	unheard, knownTo := c.lease.unheard, c.lease.knownTo
	s.mu.Unlock()
	if unheard != nil && !c.isOwn() {
		return *unheard, knownTo
	}
	return s.send(ctx, c)
}

// supersede ends a Renew that c must not overlap, and reports whether it was cut
// short. A host has given up on its own earlier call, but knows nothing of one
// that the guardian began while it was suspended, so that one gets the grace.
func (c *relay) supersede(ctx context.Context, renew *relay) (cutShort bool) {
	if renew == nil {
		return false
	}
	if renew.isOwn() && !c.isOwn() {
		grace, cancel := context.WithTimeout(ctx, bound.Grace(c.plugin.launch.Limits.Close))
		defer cancel()
		await(grace, renew.done)
	}
	cutShort = !latch.Closed(renew.done)
	renew.cancel()
	<-renew.done
	return cutShort
}

// close sends a Close once no other is in flight, unless none is needed by then.
func (s *server) close(ctx context.Context, c *relay) result {
	l := c.lease
	s.mu.Lock()
	for l.closing != nil {
		earlier := l.closing
		s.mu.Unlock()
		if !await(ctx, earlier.done) {
			if c.isOwn() {
				earlier.cancel() // It hangs, and its caller may be dead.
			}
			return failed(ctx.Err())
		}
		s.mu.Lock()
	}
	switch {
	case s.leases[l.id] != l || s.usedElsewhere(c):
		s.remove(l)
		s.mu.Unlock()
		return result{Change: closed}
	case c.isOwn() && l.closesSpent():
		defer s.mu.Unlock()
		return l.lastClose
	}
	l.closing = c
	renewing := l.renewing
	s.mu.Unlock()

	stale := c.supersede(ctx, renewing)
	s.mu.Lock()
	c.request = l.leaseRequest()
	private, knownTo := l.private, l.knownTo
	s.mu.Unlock()
	// A Renew that was cut short may have left something that this private data does not tell of.
	if terms, _ := wire.ReadTerms(private); terms.NoClose && !stale {
		return result{Change: closed}
	}
	r, p := s.send(ctx, c)
	r.Stale, r.Fresh = stale, p != nil && p != knownTo && !p.endpoint.Attached
	return r
}

// usedElsewhere reports whether a Close would end a lease that a twin still
// stands for. The host's own Close always goes through, since a tracker closes
// only the last of the twins. It is called with s.mu held.
func (s *server) usedElsewhere(c *relay) bool {
	return (c.isOwn() || c.kind == callDiscard) && len(s.twins[c.lease.identity]) > 1
}

// closesSpent reports whether a Close has failed for good, or the host has made
// as many as the cap allows. It is called with server.mu held.
func (l *entry) closesSpent() bool {
	retries := l.plugin.launch.Limits.CloseRetries
	return retries != 0 && l.hostCloses > max(retries, 0) || errors.Is(l.lastClose.closeError(), closer.ErrFinal)
}

func (r result) closeError() error { return callError(r.Response, r.Failure.err()) }

// leaseRequest returns the request for a Renew or Close. It is called with server.mu held.
func (l *entry) leaseRequest() []byte {
	request, _ := proto.Marshal(&wire.LeaseRequest{TypeName: l.TypeName, Private: l.private}) // Any string and bytes encode.
	return request
}

var methods = map[orderKind]wire.Method{
	callConfigure: wire.Configure, callOpen: wire.Open, callRenew: wire.Renew, callClose: wire.Close, callDiscard: wire.Close,
}

// send makes a call, and also returns the process that it went to, if any. The
// call goes on to a fresh process if the first turns out to have been dead, or
// if a shutdown ends it during a Close.
func (s *server) send(ctx context.Context, c *relay) (result, *process) {
	for try := 1; ; try++ {
		p, err := s.liveProcess(ctx, c.plugin)
		if err != nil {
			return failed(err), nil
		}
		method := c.method
		if m, ok := methods[c.kind]; ok {
			method = m.Path(p.client.Version)
		}
		// A Close waits for a lost connection to come back, for as long as the
		// process lives. gRPC would fail it unsent.
		var reached peer.Peer
		response, err := p.client.CallEncoded(ctx, method, c.request, grpc.WaitForReady(c.isClose()), grpc.Peer(&reached))
		if err == nil {
			return c.interpret(response), p
		}
		err = p.explain(ctx, err)
		crash, hasCrashed := errors.AsType[*Crash](err)
		if try > 1 || !hasCrashed || reached.Addr != nil && (!crash.Shutdown || !c.isClose()) {
			return failed(err), p
		}
	}
}

// interpret says what a response changes. One that cannot be decoded changes
// nothing, and the host finds the same.
func (c *relay) interpret(response []byte) result {
	r := result{Response: response}
	switch {
	case c.kind == callConfigure && callError(response, nil) == nil:
		r.Change = configured
	case c.isClose() && callError(response, nil) == nil:
		r.Change = closed
	case c.kind == callOpen:
		var decoded wire.OpenResponse
		if wire.Unmarshal(response, &decoded) == nil && leftOpen(&decoded) {
			r.Change, r.Private, r.RenewAt = opened, newPrivateData(decoded.GetPrivate()), decoded.GetRenewAt().Time()
		}
	case c.kind == callRenew:
		var decoded wire.RenewResponse
		if wire.Unmarshal(response, &decoded) != nil {
			break
		}
		if err := diagnosticsError(decoded.GetDiagnostics()); err == nil {
			r.Change, r.Private, r.RenewAt = renewed, newPrivateData(decoded.GetPrivate()), decoded.GetRenewAt().Time()
		} else if errors.Is(err, closer.ErrFinal) {
			r.Change = unrenewable
		}
	}
	return r
}

// leftOpen reports whether the answer to an Open leaves something to close.
func leftOpen(response *wire.OpenResponse) bool {
	if response.GetDeferred() != nil {
		// The SDK may have added an error of its own, after the provider had
		// opened something. Private data is the sign of that.
		return len(response.GetPrivate()) > 0
	}
	return diagnosticsError(response.GetDiagnostics()) == nil
}

// finish enters the end of a call in the books and reports it, under one lock,
// so that the host hears of changes in the order in which they were made.
func (s *server) finish(c *relay, r result, p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := c.lease
	switch r.Change {
	case configured:
		c.plugin.configuration = c.request
	case opened:
		l.request, l.response = c.request, r.Response
		l.private, l.renewAt, l.knownTo = r.Private.bytes(), r.RenewAt, p
		if !c.plugin.stopped {
			s.add(l)
			if s.standingIn {
				s.keepRenewed(l)
			}
		}
	case renewed:
		if r.Private.Present {
			l.private = r.Private.bytes()
		}
		l.renewAt, l.knownTo, r.Private = r.RenewAt, p, newPrivateData(l.private)
		l.unheard = nil
		if c.isOwn() {
			l.unheard = new(r)
		}
	case unrenewable:
		l.renewAt = time.Time{}
	case closed:
		s.remove(l)
	}
	if l != nil && l.renewing == c {
		l.renewing = nil
	}
	if l != nil && l.closing == c {
		l.closing, l.lastClose = nil, r
		if !c.isOwn() {
			l.hostCloses++
		}
	}

	if !c.isOwn() {
		// An Open that fails once its host has gone stays, for the sweep to tell of it.
		if c.kind != callOpen || r.Failure == nil || !s.hostGone {
			delete(s.calls, c.id)
		}
		s.reports.put(report{Kind: answered, ID: c.id, Result: r})
	} else if c.isClose() && !s.hostGone {
		s.reports.put(report{Kind: closeTried, ID: c.plugin.id, Lease: l.id, Result: r})
	}
	c.result = r
	c.cancel()
	close(c.done)
}

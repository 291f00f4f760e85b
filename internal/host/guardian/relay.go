package guardian

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tflease/tflease/internal/host/wire"
)

var (
	errStopped = errors.New("the provider has been stopped")
	errEnded   = errors.New("the provider's process has ended")
	errClosed  = errors.New("the lease has been closed")
)

// A relay is a call in flight, as the guardian knows it.
type relay struct {
	id      uint64
	kind    orderKind
	plugin  *served
	lease   *entry // nil unless it opens, renews or closes one
	request []byte
	began   time.Time
	cancel  context.CancelFunc

	done   chan struct{}
	result report // set once done
}

// unanswered is the report of a call that got no answer.
func unanswered(err error) report {
	if s, ok := status.FromError(err); ok {
		return report{Code: s.Code(), Text: s.Message()}
	}
	return report{Code: codes.Unavailable, Text: err.Error()}
}

// relay begins the call that an order asks for. It is called with s.mu held.
func (s *server) relay(o order) *relay {
	ctx, cancel := context.WithCancel(context.Background())
	c := &relay{id: o.ID, kind: o.Kind, plugin: s.plugins[o.Plugin], request: o.Request, began: time.Now(), cancel: cancel, done: make(chan struct{})}
	if c.plugin == nil {
		s.finish(c, unanswered(errEnded))
		return c
	}
	switch o.Kind {
	case callOpen:
		c.lease = s.newEntry(o, c.plugin)
	case callRenew, callClose:
		c.lease = c.plugin.leases[o.Lease]
		switch {
		case c.lease != nil:
			c.prepare()
		case o.Kind == callClose:
			s.finish(c, report{Change: closed})
			return c
		default:
			s.finish(c, unanswered(errClosed))
			return c
		}
	}
	s.calls[c.id] = c
	first := c.plugin.first
	go func() {
		var r report
		if c.kind == callClose {
			r = s.sendClose(ctx, first, c)
		} else {
			r = first.send(ctx, c.kind, o.Method, c.request)
		}
		renewAt := c.interpret(&r)
		s.mu.Lock()
		defer s.mu.Unlock()
		c.record(&r, renewAt)
		s.finish(c, r)
	}()
	return c
}

// prepare makes a Renew or Close the latest call of its lease.
func (c *relay) prepare() {
	l := c.lease
	if c.request == nil {
		if l.renewing != nil {
			l.renewing.cancel()
		}
		c.request = l.latestRequest()
	}
	if c.kind == callRenew {
		l.renewing = c
	} else {
		l.closing = c
	}
}

func (l *entry) latestRequest() []byte {
	request, _ := proto.Marshal(&wire.LeaseRequest{TypeName: l.TypeName, Private: l.private}) // Any string and bytes encode.
	return request
}

var methods = map[orderKind]wire.Method{
	callConfigure: wire.Configure, callOpen: wire.Open, callRenew: wire.Renew, callClose: wire.Close,
}

// send makes a call on a process, which is nil if it died with an earlier
// guardian. The method counts only for a kind that does not imply one.
func (p *process) send(ctx context.Context, kind orderKind, method string, request []byte) report {
	if p == nil || p.usable() != nil {
		return unanswered(errEnded)
	}
	if m, ok := methods[kind]; ok {
		method = m.Path(p.client.Version)
	}
	// A Close waits for a lost connection to come back, for as long as the
	// process lives. gRPC would fail it unsent.
	response, err := p.client.CallEncoded(ctx, method, request, grpc.WaitForReady(kind == callClose))
	switch {
	case err == nil:
		return report{Response: response}
	case isClosed(p.ended):
		return unanswered(errEnded)
	default:
		return unanswered(err)
	}
}

// interpret notes in a report what its response changes, and returns when the
// provider wants the lease renewed. A response that cannot be decoded changes
// nothing, and the host finds the same.
func (c *relay) interpret(r *report) (renewAt *wire.Timestamp) {
	if r.Code != codes.OK {
		return nil
	}
	switch c.kind {
	case callConfigure, callClose:
		var response wire.DiagnosticsResponse
		if wire.Unmarshal(r.Response, &response) == nil && succeeded(response.GetDiagnostics()) {
			r.Change = closed
			if c.kind == callConfigure {
				r.Change = configured
			}
		}
	case callOpen:
		var response wire.OpenResponse
		if wire.Unmarshal(r.Response, &response) == nil && leftOpen(&response) {
			r.Change, r.Private = opened, newPrivateData(response.GetPrivate())
			return response.GetRenewAt()
		}
	case callRenew:
		var response wire.RenewResponse
		if wire.Unmarshal(r.Response, &response) != nil || !succeeded(response.GetDiagnostics()) {
			break
		}
		r.Change, r.Private = renewed, newPrivateData(response.GetPrivate())
		return response.GetRenewAt()
	}
	return nil
}

func succeeded(diags []*wire.Diagnostic) bool {
	return !slices.ContainsFunc(diags, func(d *wire.Diagnostic) bool { return d.GetSeverity() != wire.Diagnostic_WARNING })
}

// leftOpen reports whether the answer to an Open leaves something to close.
func leftOpen(response *wire.OpenResponse) bool {
	if response.GetDeferred() != nil {
		// The SDK may have added an error of its own, after the provider had
		// opened something. Private data is the sign of that.
		return len(response.GetPrivate()) > 0
	}
	return succeeded(response.GetDiagnostics())
}

// record enters the end of a call in the books. It is called with s.mu held.
func (c *relay) record(r *report, renewAt *wire.Timestamp) {
	l := c.lease
	switch r.Change {
	case configured:
		c.plugin.configuration = c.request
	case opened:
		l.request, l.response = c.request, r.Response
		l.private, l.renewAt = r.Private.bytes(), renewAt.Time()
		c.plugin.leases[l.id] = l
	case renewed:
		if c.id > l.source { // Otherwise a later Renew has overtaken it.
			l.source, l.renewAt = c.id, renewAt.Time()
			if r.Private.Present {
				l.private = r.Private.bytes()
			}
		}
		r.Private = newPrivateData(l.private)
	case closed:
		delete(c.plugin.leases, l.id)
	}
	if l != nil && l.renewing == c {
		l.renewing = nil
	}
	if l != nil && l.closing == c {
		l.closing = nil
	}
}

// finish reports the end of a call. It is called with s.mu held, so that the
// host hears of changes in the order in which they were recorded.
func (s *server) finish(c *relay, r report) {
	r.Kind, r.ID = answered, c.id
	s.reports.put(r)
	delete(s.calls, c.id)
	c.result = r
	c.cancel()
	close(c.done)
	if c.kind == callOpen && s.hostGone {
		offer(s.openEnded, struct{}{})
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

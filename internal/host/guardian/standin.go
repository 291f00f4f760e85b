package guardian

import (
	"context"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/renewal"
)

// hostPollInterval is how often the guardian looks whether its host is
// suspended. The system tells only a process's parent of that.
const hostPollInterval = 250 * time.Millisecond

// watchHost stands in for the host whenever it is suspended, until it has gone.
func (s *server) watchHost(host proc.ID) {
	for range time.Tick(hostPollInterval) {
		suspended := host.Suspended()
		s.mu.Lock()
		if s.hostGone {
			s.mu.Unlock()
			return
		}
		s.hostSuspended.Store(suspended)
		if suspended {
			s.standIn()
		} else {
			s.standDown()
		}
		s.mu.Unlock()
	}
}

// standIn renews every lease in the host's place. It is called with s.mu held.
func (s *server) standIn() {
	if s.standingIn {
		return
	}
	s.standingIn = true
	for _, l := range s.leases {
		s.keepRenewed(l)
	}
}

// standDown undoes standIn, but for the leases of a sweep. It is called with s.mu held.
func (s *server) standDown() {
	if !s.standingIn {
		return
	}
	s.standingIn = false
	for _, l := range s.leases {
		if !l.plugin.sweeping {
			l.endRenewal()
		}
	}
}

// keepRenewed renews a lease until it begins to close. It is called with s.mu held.
func (s *server) keepRenewed(l *entry) {
	if l.renewal == nil && l.wantsRenewal() {
		l.renewal = l.plugin.supervisor.Start(context.Background(), renewer{s, l}, l.nextRenewal())
	}
}

// wantsRenewal is called with server.mu held.
func (l *entry) wantsRenewal() bool { return !l.renewAt.IsZero() && l.firstClose.IsZero() }

// endRenewal undoes keepRenewed. A Renew in flight runs on. It is called with server.mu held.
func (l *entry) endRenewal() {
	if l.renewal == nil {
		return
	}
	now, cancel := context.WithCancel(context.Background())
	cancel()
	_, _ = l.renewal.Stop(now) // A failure needs no report: the next Renew or the Close meets it too.
	l.renewal = nil
}

// nextRenewal is called with server.mu held.
func (l *entry) nextRenewal() renewal.Request {
	terms, _ := wire.ReadTerms(l.private)
	return renewal.Request{RenewAt: l.renewAt, ExpiresAt: terms.ExpiresAt}
}

// A renewer makes the guardian's own Renew calls for one lease.
type renewer struct {
	server *server
	lease  *entry
}

// Renew waits for a Renew that the host left in flight, in place of a new one.
func (r renewer) Renew(ctx context.Context, _ renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	s, l := r.server, r.lease
	s.mu.Lock()
	if s.leases[l.id] != l || !l.wantsRenewal() || ctx.Err() != nil {
		s.mu.Unlock()
		return nil, nil
	}
	c := l.renewing
	if c == nil || c.givenUp {
		c = s.callOwn(callRenew, l)
	}
	s.mu.Unlock()

	answered := await(ctx, c.done)
	s.mu.Lock()
	defer s.mu.Unlock()
	if answered && c.result.Change == renewed {
		return new(l.nextRenewal()), nil
	}
	c.givenUp = true
	return nil, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Renewal failed"}}
}

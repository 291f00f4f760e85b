// Package renewal keeps leases renewed. It can be used without the tracker in
// package ephemeral.
//
// A [Supervisor] runs one actor for each [Lease]. An actor has private state
// and handles one message at a time, and its failure touches no other. It is
// not a goroutine: idle leases share one timer, and only a Renew in flight
// occupies a goroutine. A Supervisor whose leases are all stopped holds
// neither, so it needs no closing.
//
// A lease is lost when a renewal fails with no retry left, when its ExpiresAt
// passes, or when its context is cancelled while a renewal is pending. A lost
// lease stays lost. [Lease.Stop] says why.
package renewal

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"
)

// A Request says when a lease is next renewed, and with what. Its times are
// wall-clock times: one that passes while the machine sleeps is noticed within
// a minute of waking.
type Request struct {
	// RenewAt is when Renew is called: never before, and at once if it is
	// past. Zero means never.
	RenewAt time.Time
	// ExpiresAt, unless zero, is when the lease is lost if not renewed by then.
	ExpiresAt time.Time
	// Private is the lease's own data. It is copied, and never printed. From
	// Renew, nil means unchanged.
	Private []byte
}

// A Renewer renews one lease.
type Renewer interface {
	// Renew gets the request that the last successful call returned, and
	// returns the next. Nil ends renewal and leaves the lease live. An error
	// diagnostic, a timeout, a panic or runtime.Goexit is a failure, and next
	// is then ignored. Two calls for one lease never overlap.
	//
	// ctx has the values of the lease's context. It has no deadline: a timeout
	// cancels it with a cause that wraps context.DeadlineExceeded.
	Renew(ctx context.Context, req Request) (next *Request, diags hcl.Diagnostics)
}

// Config configures a [Supervisor]. Its zero value gives the defaults.
type Config struct {
	// Clock is the source of all time, timeouts included. Nil is the real one.
	Clock clock.Clock
	// Timeout bounds one Renew call. Zero is 1 minute; negative is no bound.
	Timeout time.Duration
	// MinInterval is the least time between the starts of one lease's
	// renewals. Zero is 100 ms; negative is none.
	MinInterval time.Duration
	// Retries is how many failures in a row are tried again.
	Retries int
	// Outage, if positive, allows retries beyond that number: until ExpiresAt
	// or, for a lease without one, for this long after the first failure. It
	// also slows down a Renewer that keeps returning a RenewAt in the past: the
	// interval doubles up to MaxBackoff, and there is one warning. If
	// negative, it does only the latter.
	Outage time.Duration
	// Backoff is the wait before the first retry, and doubles for each further
	// one up to MaxBackoff. Jitter takes up to half off each wait, and none is
	// longer than half the time left until ExpiresAt or shorter than
	// MinInterval. Unless positive, they are 1 s and 30 s.
	Backoff, MaxBackoff time.Duration
	// Jitter seeds the jitter. It is read once, by NewSupervisor; a lease's
	// waits then depend only on how many leases were started before it. Nil
	// is a random seed.
	Jitter rand.Source
	// Notify, if set, is told of each event as it happens, in order. It runs
	// with the Supervisor locked, so it must only hand the event on: it must
	// not block, panic or call the Supervisor or its leases.
	Notify func(Event)
}

// An Event is a step in a lease's life.
type Event struct {
	Kind EventKind
	// Renewer is the one given to [Supervisor.Start].
	Renewer Renewer
	Time    time.Time
	// Elapsed is how long the Renew call took, if the event is its outcome.
	Elapsed time.Duration
	// RenewAt is the time of the next attempt, for EventRenewed and EventRetrying.
	RenewAt time.Time
	// ExpiresAt is the lease's expiry, if known, for EventRenewed and EventRetrying.
	ExpiresAt time.Time
	// Diagnostics belong to this step. [Lease.Stop] returns them too.
	Diagnostics hcl.Diagnostics
}

// EventKind says what happened in an [Event].
type EventKind uint8

// The kinds of event.
const (
	EventRenewing EventKind = iota + 1 // a Renew call starts
	EventRenewed                       // it succeeded
	EventRetrying                      // it failed, and will be tried again
	EventLost                          // the lease is lost; this comes once, and last
)

// DiagnosticExtra is, as a pointer, the Extra of every diagnostic that this
// package returns.
type DiagnosticExtra struct {
	Kind FaultKind
	// Count is how many occurrences the diagnostic stands for.
	Count int
	// Wrapped is the Extra that Renew gave.
	Wrapped any
}

// UnwrapDiagnosticExtra returns Wrapped, for [hcl.DiagnosticExtra].
func (e *DiagnosticExtra) UnwrapDiagnosticExtra() any { return e.Wrapped }

// FaultKind says where a diagnostic came from.
type FaultKind uint8

// The kinds of fault.
const (
	FaultProvider  FaultKind = iota // Renew returned it
	FaultTimeout                    // Renew overran
	FaultPanic                      // Renew panicked or called runtime.Goexit
	FaultCancelled                  // the lease's context was cancelled
	FaultExpired                    // ExpiresAt passed
)

// Package renewal keeps leases renewed. It can be used without the tracker in
// package ephemeral.
//
// A [Supervisor] runs one actor for each [Lease]. An actor has private state
// and handles one message at a time, and its failure touches no other. It is
// not a goroutine: idle leases share one timer, and only a Renew in flight
// occupies a goroutine. A Supervisor whose leases are all stopped holds
// neither, so it needs no closing.
//
// A renewal that fails is tried again until the lease's ExpiresAt, or for five
// minutes if it has none. The lease is lost then, or at an error that is marked
// Final in its [DiagnosticExtra], or when its context is cancelled while a
// renewal is pending. A lost lease stays lost. [Lease.Stop] says why.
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
	// If this process was suspended through both RenewAt and ExpiresAt, another
	// process may have renewed the lease meanwhile. Renew is then called once more,
	// and the lease is lost only if that fails.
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
	// is then ignored.
	//
	// ctx has the values of the lease's context. It has no deadline: a timeout
	// cancels it with a cause that wraps context.DeadlineExceeded. Only a call
	// that goes on after that can overlap the next. Its success still counts,
	// unless a later call has succeeded.
	Renew(ctx context.Context, req Request) (next *Request, diags hcl.Diagnostics)
}

// Config configures a [Supervisor]. Its zero value gives the defaults.
type Config struct {
	// Clock is the source of all time, timeouts included. Nil is the real one.
	Clock clock.Clock
	// Timeout bounds one Renew call. Zero is 1 minute; negative is no bound. To
	// leave time for another, a call also gets only half the time until ExpiresAt,
	// but at least a second, and a quarter more than the slowest success took.
	Timeout time.Duration
	// MinInterval is the least time between the starts of one lease's
	// renewals. Zero is 100 ms; negative is none. If Renew keeps returning a
	// RenewAt in the past, the interval doubles up to MaxBackoff, with one warning.
	MinInterval time.Duration
	// Retries caps how many failures in a row are tried again. Zero is no cap, so
	// that only time ends them; negative is one call.
	Retries int
	// Outage is how long after the first failure a lease with no ExpiresAt is
	// still tried again. Unless positive, it is 5 minutes.
	Outage time.Duration
	// Backoff is the wait before the first retry, and doubles for each further
	// one up to MaxBackoff. Jitter takes up to half off each wait, and none is
	// longer than half the time left until ExpiresAt or shorter than
	// MinInterval. Unless positive, they are 1 s and 30 s.
	Backoff, MaxBackoff time.Duration
	// Jitter seeds the jitter. It is read once, by NewSupervisor; a lease's
	// waits then depend only on how many leases were started before it. Nil
	// is the time on Clock, so equal runs on a fake clock are equal.
	Jitter rand.Source
	// Notify, if set, is told of each event as it happens, in order. It runs
	// with the Supervisor locked, so it must only hand the event on: it must
	// not block, panic or call the Supervisor or its leases.
	Notify func(Event)
}

package ephemeraltest

import (
	"time"

	"github.com/tflease/tflease/addrs"
)

// A Script says how one lease behaves. It is plain data and survives
// encoding/json. The zero Script never asks for renewal and closes at once.
type Script struct {
	// RenewAfter sets RenewAt to this long after the opening, and after each
	// successful renewal. Zero asks for no renewal; a negative value names a
	// time that has passed.
	RenewAfter time.Duration `json:"renew_after,omitempty"`

	// TTL is how long the remote side keeps the lease after the opening, and
	// after each successful renewal. A Renew that is answered later fails.
	// Zero means for ever.
	TTL time.Duration `json:"ttl,omitempty"`

	// MaxTTL is how long after the opening the lease ends, however often it is
	// renewed. Zero is no limit.
	MaxTTL time.Duration `json:"max_ttl,omitempty"`

	// HideTTL leaves ExpiresAt zero, so that the tracker learns of an expiry
	// only from a failed Renew.
	HideTTL bool `json:"hide_ttl,omitempty"`

	// Renew holds a step for each Renew call, in order. The last one repeats.
	// With none, every call succeeds at once.
	Renew []Step `json:"renew,omitempty"`

	// FirstCloses holds a step for each of the first Close calls, in order.
	FirstCloses []Step `json:"first_closes,omitempty"`

	// Close is the step for every other Close call.
	Close Step `json:"close,omitzero"`

	// Backend is the server that a call must get through before its step.
	Backend Backend `json:"backend,omitzero"`

	// Reopen holds a step for each Reopen call, in order, counted over all
	// generations. The last one repeats. A success opens a lease that follows
	// this Script from its start. With no steps, the lease is never replaced.
	Reopen []Step `json:"reopen,omitempty"`

	// DependsOn lists the resources that the lease was opened from, which
	// [Recorder.Check] expects to close after it. Telling the tracker is left to
	// the runtime. Such a lease takes at least a millisecond to close, so that a
	// runtime that does not wait for it cannot pass by luck.
	DependsOn []addrs.ConfigResource `json:"depends_on,omitempty"`
}

// A Backend is a server that may be down for a time, and works on a limited
// number of Close calls at once. The leases of one [Recorder] whose Backends
// are equal share that server. The zero Backend lets every call through at once.
type Backend struct {
	// Name is what [Instance.Backend] tells the tracker.
	Name string `json:"name,omitempty"`

	// Capacity is how many calls it works on at once. Zero is no limit.
	Capacity int `json:"capacity,omitempty"`

	// Latency is how long it works on a call, even if the caller gives up.
	Latency time.Duration `json:"latency,omitempty"`

	// Queues makes a call beyond the Capacity wait its turn. Without it, such a
	// call fails at once with "Too many calls at once", and uses up no step.
	// Calls that come at the same moment are taken in address order.
	Queues bool `json:"queues,omitempty"`

	// DownAfter and DownFor are when the server goes down, counted from
	// [NewRecorder] or [NewInstance], and for how long. A Renew, Reopen or Close
	// that starts meanwhile fails at once with "The back end is down", and uses
	// up no step.
	DownAfter time.Duration `json:"down_after,omitempty"`
	DownFor   time.Duration `json:"down_for,omitempty"`
}

// A Step says how one call goes. The zero Step succeeds at once.
type Step struct {
	// Delay is how long the call takes before its Outcome. A context that ends
	// just as the Delay does is too late to interrupt it.
	Delay time.Duration `json:"delay,omitempty"`

	// Outcome is how the call ends.
	Outcome Outcome `json:"outcome,omitempty"`

	// IgnoreContext makes a Delay or a Hang outlast the call's context.
	// Without it, a call whose context ends returns an error at once.
	IgnoreContext bool `json:"ignore_context,omitempty"`

	// Message is the error's summary under Fail, and the value under Panic.
	// A default stands in for an empty one.
	Message string `json:"message,omitempty"`

	// Warning, unless empty, is the summary of a warning that the call returns.
	Warning string `json:"warning,omitempty"`

	// Rotate makes a successful Renew return new private data, in place of nil.
	Rotate bool `json:"rotate,omitempty"`

	// Final tells the caller not to make this call again. Under Fail, the error
	// is marked final. A successful Renew asks for no further renewal, and a
	// successful Reopen gives a lease that needs none and never expires.
	Final bool `json:"final,omitempty"`

	// RenewAfter, unless zero, stands in for the Script's after this Renew.
	RenewAfter time.Duration `json:"renew_after,omitempty"`
}

// An Outcome is the way in which a scripted call ends.
type Outcome string

// The outcomes of a [Step].
const (
	Succeed Outcome = ""       // return no error
	Fail    Outcome = "fail"   // return an error, which is passing unless the step is Final
	Panic   Outcome = "panic"  // panic
	Goexit  Outcome = "goexit" // call runtime.Goexit
	Hang    Outcome = "hang"   // block until the context ends or the instance is released
)

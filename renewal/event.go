package renewal

import (
	"fmt"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
)

// An Event is a step in a lease's life. It holds no value and no private data.
// The tracker in package ephemeral uses the same type.
type Event struct {
	Kind EventKind
	// Time is when it happened, on the injected clock.
	Time time.Time
	// Elapsed is how long the Renew, Reopen or Close call took, if the event reports its end.
	Elapsed time.Duration
	// RenewAt is the time of the next renewal, if any, for EventRegistered,
	// EventRenewed, EventRetrying and EventReplaced. For EventReplaceRetrying
	// it is the time of the next attempt to replace.
	RenewAt time.Time
	// ExpiresAt is the expiry, if known, for EventRegistered, EventRenewed,
	// EventRetrying and EventReplaced.
	ExpiresAt time.Time
	// Diagnostics belong to this step. The call that stops or closes the lease returns them too.
	Diagnostics hcl.Diagnostics

	// Renewer is the one given to [Supervisor.Start]. The tracker leaves it nil,
	// and sets the fields below instead.
	Renewer Renewer
	// Addr is the instance. It is zero for EventDropped.
	Addr addrs.AbsResourceInstance
	// Generation says which of the instance's leases this is about: 0 for the
	// one that was registered, 1 for its successor, and so on.
	Generation int
	// Old is set if a successor has taken that generation's place.
	Old bool
	// Dropped is how many events were missed, for EventDropped.
	Dropped int
}

// EventKind says what happened in an [Event].
type EventKind uint8

// The kinds of event. A [Supervisor] sends those from EventRenewing to
// EventLost, and the tracker all of them.
const (
	EventRegistered      EventKind = iota // the instance is tracked
	EventRenewing                         // a Renew call starts
	EventRenewed                          // it succeeded
	EventRetrying                         // it failed, and will be tried again
	EventLost                             // the lease is no longer live, and no renewal follows
	EventClosing                          // its first Close call starts
	EventClosed                           // its last Close call ended or was abandoned
	EventDropped                          // the observer missed events
	EventCloseRetrying                    // a Close call failed, and the next one starts
	EventReplacing                        // a Reopen call starts
	EventReplaced                         // it succeeded; the event describes the successor
	EventReplaceRetrying                  // it failed, and will be tried again
)

// String returns the kind in lower case, as in "renewed".
func (k EventKind) String() string {
	names := [...]string{"registered", "renewing", "renewed", "retrying", "lost", "closing", "closed", "dropped",
		"close retrying", "replacing", "replaced", "replace retrying"}
	if int(k) < len(names) {
		return names[k]
	}
	return fmt.Sprintf("%T(%d)", k, uint8(k))
}

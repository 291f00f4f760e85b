package ephemeral

import (
	"context"
	"log/slog"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
)

// An Observer hears of events as they happen, one at a time and in order, on a
// goroutine of the tracker's. It may call the tracker, with ctx.
//
// One that is slow, stuck or panics delays no renewal and breaks no bound. Its
// backlog holds 16,384 events and four more for each instance; events beyond
// that, and those that it panics on, are counted in an [EventDropped].
// [Resources.Close] waits for it to catch up, within the shutdown timeout, and
// gives up once a single event has taken as long as the close timeout. What it
// has not heard a second after that is dropped.
type Observer func(ctx context.Context, e Event)

// An Event is a step in an instance's life. It holds no value and no private data.
type Event struct {
	Kind EventKind
	// Addr is the instance. It is zero for EventDropped.
	Addr addrs.AbsResourceInstance
	// Time is when it happened, on the tracker's clock.
	Time time.Time
	// Elapsed is how long the Renew, Reopen or Close call took, if the event is its outcome.
	Elapsed time.Duration
	// RenewAt is the time of the next renewal, if any, for EventRegistered,
	// EventRenewed, EventRetrying and EventReplaced. For EventReplaceRetrying
	// it is the time of the next attempt to replace.
	RenewAt time.Time
	// ExpiresAt is the expiry, if known, for EventRegistered, EventRenewed,
	// EventRetrying and EventReplaced.
	ExpiresAt time.Time
	// Diagnostics belong to this step. The call that closes the instance returns them too.
	Diagnostics hcl.Diagnostics
	// Dropped is how many events were missed, for EventDropped.
	Dropped int
	// Generation says which of the instance's leases this is about: 0 for the
	// one that was registered, 1 for its successor, and so on.
	Generation int
	// Old is set if a successor has taken that generation's place.
	Old bool
}

// EventKind says what happened in an [Event].
type EventKind uint8

// The kinds of event. A refused registration has none.
const (
	EventRegistered EventKind = iota // the instance is tracked
	EventRenewing                    // a Renew call starts
	EventRenewed                     // it succeeded
	EventRetrying                    // it failed, and will be tried again
	EventLost                        // the instance is no longer live
	EventClosing                     // its Close call starts
	EventClosed                      // that call ended or was abandoned
	EventDropped                     // the observer missed events

	EventCloseRetrying   // a Close call failed, and the next one starts
	EventReplacing       // a Reopen call starts
	EventReplaced        // it succeeded; the event describes the successor
	EventReplaceRetrying // it failed, and will be tried again
)

// String returns the kind in lower case, as in "renewed".
func (k EventKind) String() string {
	return nameOf(k, "registered", "renewing", "renewed", "retrying", "lost", "closing", "closed", "dropped",
		"close retrying", "replacing", "replaced", "replace retrying")
}

// SlogObserver returns an Observer that logs each event to logger, or to
// slog.Default if that is nil. The start of a call is logged at Debug, a loss
// or a failed Close at Error, a retry, a warning or a drop at Warn, and the
// rest at Info.
func SlogObserver(logger *slog.Logger) Observer {
	if logger == nil {
		logger = slog.Default()
	}
	return func(ctx context.Context, e Event) {
		level := e.level()
		if !logger.Enabled(ctx, level) {
			return
		}
		// A record, so that the line has the event's time and not the backlog's.
		record := slog.NewRecord(e.Time, level, "lease "+e.Kind.String(), 0)
		if e.Kind == EventDropped {
			record.Message = "lease events dropped"
			record.AddAttrs(slog.Int("count", e.Dropped))
		} else {
			record.AddAttrs(slog.String("addr", e.Addr.String()))
		}
		if e.Elapsed > 0 {
			record.AddAttrs(slog.Duration("elapsed", e.Elapsed))
		}
		if !e.RenewAt.IsZero() {
			record.AddAttrs(slog.Time("renew_at", e.RenewAt))
		}
		if !e.ExpiresAt.IsZero() {
			record.AddAttrs(slog.Time("expires_at", e.ExpiresAt))
		}
		if e.Generation > 0 || e.Old {
			record.AddAttrs(slog.Int("generation", e.Generation), slog.Bool("old", e.Old))
		}
		if len(e.Diagnostics) > 0 {
			texts := make([]string, len(e.Diagnostics))
			for i, d := range e.Diagnostics {
				texts[i] = d.Summary + "; " + d.Detail
			}
			record.AddAttrs(slog.Any("diagnostics", texts))
		}
		_ = logger.Handler().Handle(ctx, record) // as in slog.Logger, there is nowhere to report it
	}
}

func (e *Event) level() slog.Level {
	switch {
	case e.Kind == EventLost && !e.Old || e.Kind == EventClosed && e.Diagnostics.HasErrors():
		return slog.LevelError
	case e.Kind == EventDropped || len(e.Diagnostics) > 0:
		return slog.LevelWarn
	case e.Kind == EventRenewing || e.Kind == EventClosing || e.Kind == EventReplacing:
		return slog.LevelDebug
	}
	return slog.LevelInfo
}

package ephemeral

import (
	"context"
	"log/slog"

	"github.com/tflease/tflease/renewal"
)

// An Observer hears of events as they happen, one at a time and in order, on a
// goroutine of the tracker's. It may call the tracker, with ctx.
//
// One that is slow, stuck or panics delays no renewal and breaks no bound. Its
// backlog holds 16,384 events and four more for each instance; events beyond
// that, and those that it panics on, are counted in an [EventDropped].
// [Resources.Close] waits for it to catch up, until the shutdown timeout or for a
// tenth of a second if that is longer, and gives up once a single event has taken
// as long as the close timeout. What it has not heard a second after that is dropped.
type Observer func(ctx context.Context, e Event)

// An Event is a step in an instance's life. It holds no value and no private data.
// See [renewal.Event] for its fields.
type Event = renewal.Event

// EventKind says what happened in an [Event].
type EventKind = renewal.EventKind

// The kinds of event. A refused registration has none.
const (
	EventRegistered      = renewal.EventRegistered      // the instance is tracked
	EventRenewing        = renewal.EventRenewing        // a Renew call starts
	EventRenewed         = renewal.EventRenewed         // it succeeded, or a Reopen gave nothing new
	EventRetrying        = renewal.EventRetrying        // it failed, and will be tried again
	EventLost            = renewal.EventLost            // the lease is no longer live
	EventReplacing       = renewal.EventReplacing       // a Reopen call starts
	EventReplaced        = renewal.EventReplaced        // it succeeded; the event describes the successor
	EventReplaceRetrying = renewal.EventReplaceRetrying // it failed, and is tried again at RenewAt unless that is zero
	EventClosing         = renewal.EventClosing         // a close makes its first call for the lease
	EventCloseRetrying   = renewal.EventCloseRetrying   // that call failed, and the next one starts
	EventClosed          = renewal.EventClosed          // its last call ended or was abandoned
	EventDropped         = renewal.EventDropped         // the observer missed events
)

// SlogObserver returns an Observer that logs each event to logger, or to
// slog.Default if that is nil. The start of a call is logged at Debug, a loss
// or a failed Close at Error, a retry, a warning or a drop at Warn, and the
// rest at Info.
func SlogObserver(logger *slog.Logger) Observer {
	if logger == nil {
		logger = slog.Default()
	}
	return func(ctx context.Context, e Event) {
		level := levelOf(&e)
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

func levelOf(e *Event) slog.Level {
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

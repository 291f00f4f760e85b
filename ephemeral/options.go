package ephemeral

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/bound"
	"github.com/tflease/tflease/internal/core/pacing"
	"github.com/tflease/tflease/internal/core/succession"
	"github.com/tflease/tflease/internal/core/tally"
	"github.com/tflease/tflease/renewal"
)

// An Option changes one default of [NewResources]. Of two for the same
// setting, the later wins. A nil Option, or a nil argument, is the default.
type Option func(*settings)

type settings struct {
	clock    clock.Clock
	observer Observer
	renewal  renewal.Config
	closer   closer.Config

	drainTimeout time.Duration
	reopenLimit  int
}

// WithClock sets the source of all time. Timeouts run on it too, but if it stands
// still, a close gives up after its shutdown timeout in real time.
func WithClock(c clock.Clock) Option { return func(s *settings) { s.clock = c } }

// WithObserver sets the observer. By default there is none.
func WithObserver(o Observer) Option { return func(s *settings) { s.observer = o } }

// WithRenewTimeout caps the time of one Renew or Reopen call, which otherwise gets
// about half of what its lease has left. The default is 1 minute. Zero or less is no cap.
func WithRenewTimeout(d time.Duration) Option {
	return func(s *settings) { s.renewal.Timeout = cmp.Or(d, none) }
}

// WithMinRenewInterval sets the least time between the starts of one
// instance's renewals. The default is 100 ms. Zero or less is none.
func WithMinRenewInterval(d time.Duration) Option {
	return func(s *settings) { s.renewal.MinInterval = cmp.Or(d, none) }
}

// WithRetries caps how many failed renewals in a row are tried again, and zero or
// less is none. By default only time limits them: see [WithOutageRetries].
func WithRetries(n int) Option { return func(s *settings) { s.renewal.Retries = retryCap(n) } }

// WithRetryBackoff sets the wait before the first retry, which doubles for each
// further one up to longest. Jitter takes up to half off each wait, and none is
// longer than half the time left until ExpiresAt or shorter than the least
// interval. Unless positive, they are the defaults of 1 s and 30 s.
func WithRetryBackoff(first, longest time.Duration) Option {
	return func(s *settings) { s.renewal.Backoff, s.renewal.MaxBackoff = first, longest }
}

// WithOutageRetries sets for how long a failing renewal is tried again if the lease
// has no ExpiresAt. One that has is retried until then. Zero or less is the default
// of 5 minutes.
func WithOutageRetries(limit time.Duration) Option {
	return func(s *settings) { s.renewal.Outage = limit }
}

// WithJitterSource seeds all jitter, with one reading of src. The default is the
// time on the clock, so equal runs on a fake clock are equal.
func WithJitterSource(src rand.Source) Option {
	return func(s *settings) { s.renewal.Jitter = src }
}

// WithRenewGrace sets two waits. One is that of a close for a Renew in flight, by
// default half the close timeout. The other is that of [Resources.CloseInstances] for
// dependents to begin closing, by default 1 s. Zero or less is no wait.
func WithRenewGrace(d time.Duration) Option {
	return func(s *settings) { s.closer.Grace = cmp.Or(d, none) }
}

// WithCloseTimeout bounds one instance's Close call. It cannot be turned off:
// zero or less is the default of 10 s.
func WithCloseTimeout(d time.Duration) Option {
	return func(s *settings) { s.closer.CallTimeout = d }
}

// WithShutdownTimeout bounds a whole [Resources.Close] or
// [Resources.CloseInstances]. It cannot be turned off: zero or less is the
// default of 30 s.
func WithShutdownTimeout(d time.Duration) Option {
	return func(s *settings) { s.closer.Timeout = d }
}

// WithCloseConcurrency sets how many Close calls one [Resources.Close] or
// [Resources.CloseInstances] makes at once. Zero or less is the default of 256.
func WithCloseConcurrency(n int) Option { return func(s *settings) { s.closer.Limit = n } }

// WithCloseRetries caps how many more times a Close that failed or timed out is
// called, and zero or less is never. With a cap, no later close tries the lease
// again. By default only time limits the calls.
func WithCloseRetries(n int) Option { return func(s *settings) { s.closer.Retries = retryCap(n) } }

// retryCap turns a user's count into that of a Config, where zero is no cap.
func retryCap(n int) int { return cmp.Or(max(n, 0), -1) }

// WithDrainTimeout sets how long the old generations of a complete [Wave] stay
// open if it is not released and they do not expire. It cannot be turned off: zero
// or less is the default of 5 minutes.
func WithDrainTimeout(d time.Duration) Option { return func(s *settings) { s.drainTimeout = d } }

// WithReopenConcurrency sets how many Reopen calls run at once. The time that one
// waits for its turn does not count against it. Zero or less is the default of 256.
func WithReopenConcurrency(n int) Option { return func(s *settings) { s.reopenLimit = n } }

// Limits are a tracker's timeouts and caps, for code that may have to renew or close
// its leases instead, such as the guardian of package provider.
type Limits struct {
	// RenewTimeout bounds one Renew or Reopen call. Negative is no bound.
	RenewTimeout time.Duration
	// CloseTimeout bounds one Close call, and ShutdownTimeout all of a close together.
	CloseTimeout, ShutdownTimeout time.Duration
	// CloseConcurrency is how many Close calls run at once.
	CloseConcurrency int
	// RenewRetries and CloseRetries are the Retries of a [renewal.Config] and a
	// [closer.Config]: zero is no cap, and negative is a single call.
	RenewRetries, CloseRetries int
}

// Limits returns the limits that the options set, and the defaults of the others.
func (r *Resources) Limits() Limits {
	r.prepare(context.Background())
	return r.limits
}

// none turns a setting off in a Config, where zero is the default.
const none time.Duration = -1

func (r *Resources) configure(opts []Option) {
	var s settings
	for _, opt := range opts {
		if opt != nil {
			opt(&s)
		}
	}
	if s.clock == nil {
		s.clock = clock.New()
	}
	s.renewal.Clock, s.closer.Clock = s.clock, s.clock
	s.closer.CallTimeout = cmp.Or(max(s.closer.CallTimeout, 0), bound.Close)
	s.closer.Timeout = cmp.Or(max(s.closer.Timeout, 0), bound.Shutdown)
	s.closer.Limit = cmp.Or(max(s.closer.Limit, 0), bound.Concurrency)
	policy := pacing.Policy{
		Timeout: s.renewal.Timeout, MinInterval: s.renewal.MinInterval,
		Backoff: s.renewal.Backoff, MaxBackoff: s.renewal.MaxBackoff, Seed: pacing.Seed(s.renewal.Jitter, s.clock),
	}.WithDefaults()
	s.renewal.Jitter, s.renewal.Notify = fixedSource(policy.Seed), r.notify

	r.clock, r.closeConfig, r.backoff = s.clock, s.closer, pacing.Backoff{First: policy.Backoff, Longest: policy.MaxBackoff}
	r.limits = Limits{
		RenewTimeout: cmp.Or(s.renewal.Timeout, policy.Timeout), CloseTimeout: s.closer.CallTimeout, ShutdownTimeout: s.closer.Timeout,
		CloseConcurrency: s.closer.Limit, RenewRetries: s.renewal.Retries, CloseRetries: s.closer.Retries,
	}
	r.supervisor = renewal.NewSupervisor(s.renewal)
	if s.observer != nil {
		r.events = newFeed(s.observer, s.clock)
	}
	r.alarm, r.retryAt, r.changed = alarm.New(s.clock, &r.mu, r.step), alarm.Never, make(chan struct{})
	r.planner = succession.New(succession.Config{
		Policy: policy, Drain: cmp.Or(max(s.drainTimeout, 0), 5*time.Minute), Limit: cmp.Or(max(s.reopenLimit, 0), 256),
	}, &r.graph)

	r.mu.Lock() // reads do not call prepare
	defer r.mu.Unlock()
	r.current, r.saved = map[instance]*lease{}, map[addrs.AbsResourceInstance]*tally.Log{}
	r.closed, r.extra = map[*resource]map[instance]struct{}{}, map[*resource]int{}
	r.wanted = map[*resource][]*shutdown{}
}

// fixedSource lets renewal and replacement share one reading of the user's source.
type fixedSource uint64

func (s fixedSource) Uint64() uint64 { return uint64(s) }

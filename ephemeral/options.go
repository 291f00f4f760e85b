package ephemeral

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/core/bound"
	"github.com/tflease/tflease/internal/core/pacing"
	"github.com/tflease/tflease/internal/core/succession"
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
}

// WithClock sets the source of all time. Timeouts run on it too: on a mock
// clock that stands still, a hung call is never abandoned.
func WithClock(c clock.Clock) Option { return func(s *settings) { s.clock = c } }

// WithObserver sets the observer. By default there is none.
func WithObserver(o Observer) Option { return func(s *settings) { s.observer = o } }

// WithRenewTimeout bounds one Renew or Reopen call. The default is 1 minute.
// Zero or less is no bound.
func WithRenewTimeout(d time.Duration) Option {
	return func(s *settings) { s.renewal.Timeout = cmp.Or(d, none) }
}

// WithMinRenewInterval sets the least time between the starts of one
// instance's renewals. The default is 100 ms. Zero or less is none.
func WithMinRenewInterval(d time.Duration) Option {
	return func(s *settings) { s.renewal.MinInterval = cmp.Or(d, none) }
}

// WithRetries sets how many failed renewals in a row are tried again. The
// default is none.
func WithRetries(n int) Option { return func(s *settings) { s.renewal.Retries = n } }

// WithRetryBackoff sets the wait before the first retry, which doubles for each
// further one up to longest. Jitter takes up to half off each wait, and none is
// longer than half the time left until ExpiresAt or shorter than the least
// interval. Unless positive, they are the defaults of 1 s and 30 s.
func WithRetryBackoff(first, longest time.Duration) Option {
	return func(s *settings) { s.renewal.Backoff, s.renewal.MaxBackoff = first, longest }
}

// WithOutageRetries makes renewal outlast an outage. A failed renewal is tried
// again until the instance's ExpiresAt or, if it has none, until limit has passed
// since the first failure, even when [WithRetries] allows no more. An Impl that
// keeps returning a RenewAt in the past gets one warning and a growing interval.
// Zero, the default, turns both off. A negative limit turns on only the second.
func WithOutageRetries(limit time.Duration) Option {
	return func(s *settings) { s.renewal.Outage = limit }
}

// WithJitterSource seeds the jitter of retries. The source is read once; an
// instance's waits then depend only on how many were registered before it.
func WithJitterSource(src rand.Source) Option {
	return func(s *settings) { s.renewal.Jitter = src }
}

// WithRenewGrace sets how long an instance's close waits for its Renew in
// flight. The default is 1 s. Zero or less is not at all.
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

// WithCloseRetries sets how many more times a Close that failed or timed out is
// called, within the shutdown timeout. With retries, the tracker also makes
// fewer calls at once to a back end that fails under load, and such failures use
// up no retry. The default is none; 3 suits most runtimes.
//
// Close must then be safe to call again, even while a call that timed out is
// still running. An Impl may name its back end with a method Backend() string,
// which must not block. Otherwise it is the resource type up to its first underscore.
func WithCloseRetries(n int) Option { return func(s *settings) { s.closer.Retries = n } }

// WithDrainTimeout sets how long the old generations of a complete [Wave] stay
// open if it is not released. It cannot be turned off: zero or less is the
// default of 5 minutes.
func WithDrainTimeout(d time.Duration) Option { return func(s *settings) { s.drainTimeout = d } }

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
	// These two bound the wait for the observer as well.
	s.closer.CallTimeout = cmp.Or(max(s.closer.CallTimeout, 0), bound.Close)
	s.closer.Timeout = cmp.Or(max(s.closer.Timeout, 0), bound.Shutdown)
	if s.observer != nil {
		r.events = newFeed(s.observer, s.clock)
	}
	seed := rand.Uint64()
	if s.renewal.Jitter != nil {
		seed = s.renewal.Jitter.Uint64()
	}
	s.renewal.Jitter = fixedSource(seed)
	s.renewal.Notify = func(e renewal.Event) {
		inst := e.Renewer.(*instance)
		r.events.renewal(inst, &e)
		r.replacer.renewal(inst, &e)
	}
	r.supervisor, r.closing = renewal.NewSupervisor(s.renewal), s.closer
	r.replacer = newReplacer(r, s.clock, succession.Config{
		Policy: pacing.Policy{
			Timeout: s.renewal.Timeout, MinInterval: s.renewal.MinInterval,
			Backoff: s.renewal.Backoff, MaxBackoff: s.renewal.MaxBackoff, Seed: seed,
		}.WithDefaults(),
		Retries: 3,
		Drain:   cmp.Or(max(s.drainTimeout, 0), 5*time.Minute),
		Limit:   256,
	})
}

// fixedSource lets renewal and replacement share one reading of the user's source.
type fixedSource uint64

func (s fixedSource) Uint64() uint64 { return uint64(s) }

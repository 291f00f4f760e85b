package provider

import (
	"cmp"
	"log/slog"
	"net"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/bound"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/settings"
)

// An Option changes how [Start] runs a provider. No time limit can be turned
// off: a duration of zero or less changes nothing.
type Option func(*settings.Provider)

func newSettings(opts []Option) settings.Provider {
	o := settings.Provider{
		TerraformVersion: "1.13.0",
		Limits:           guardian.Limits{Start: time.Minute, Silence: time.Minute, Open: 5 * time.Minute, Close: bound.Close, Shutdown: bound.Shutdown},
		OpenGrace:        5 * time.Second,
		StopTimeout:      5 * time.Second,
		Dial:             new(net.Dialer).DialContext,
	}
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	o.Limits.Exit = exitGrace(o.StopTimeout)
	return o
}

// WithDir sets the provider's working directory. The default is the host's.
// A relative path given to [Start] is still relative to the host's.
func WithDir(dir string) Option {
	return func(o *settings.Provider) { o.Dir = dir }
}

// WithEnv adds variables, each as "NAME=value", to the environment that the
// provider inherits from the host.
func WithEnv(env ...string) Option {
	return func(o *settings.Provider) { o.Env = append(o.Env, env...) }
}

// WithLogger sends the provider's logs and prints to logger, which must be
// trusted with whatever the provider writes. Trace lines come at
// [slog.LevelDebug] - 4. A logger that falls behind loses lines, and delays
// nothing. By default the provider is asked not to log.
func WithLogger(logger *slog.Logger) Option {
	return func(o *settings.Provider) { o.Logger = logger }
}

// WithHCLog is [WithLogger] for an hclog logger, which gets the provider's own
// levels and fields.
func WithHCLog(logger hclog.Logger) Option {
	if logger == nil {
		return WithLogger(nil)
	}
	return WithLogger(slog.New(hclogHandler{logger}))
}

// WithNotices has notify called, one call at a time, with the rest of each line
// that the provider prints after "tflease: notice: ". Such a line is for the
// user, such as a code that a login waits for, and is no log line. The text is
// the provider's own, and may hold secrets or control characters.
func WithNotices(notify func(text string)) Option {
	return func(o *settings.Provider) { o.Notices = notify }
}

// WithTerraformVersion sets the version of Terraform that the provider is told
// it runs under. The default, which an empty version leaves, is "1.13.0". Some
// providers refuse a version that is too old for ephemeral resources.
func WithTerraformVersion(version string) Option {
	return func(o *settings.Provider) { o.TerraformVersion = cmp.Or(version, o.TerraformVersion) }
}

// WithLimits gives the guardian and [Provider.Stop] the timeouts and caps of a
// tracker, from [ephemeral.Resources.Limits], so that they are set only once. It
// stands for WithCloseTimeout, WithShutdownTimeout, WithCloseRetries and
// WithCloseConcurrency, and also covers the guardian's renewals.
func WithLimits(limits ephemeral.Limits) Option {
	return func(o *settings.Provider) {
		o.Limits.Renew, o.Limits.Concurrency = limits.RenewTimeout, limits.CloseConcurrency
		o.Limits.RenewRetries, o.Limits.CloseRetries = limits.RenewRetries, limits.CloseRetries
		setLimit(&o.Limits.Close, limits.CloseTimeout)
		setLimit(&o.Limits.Shutdown, limits.ShutdownTimeout)
	}
}

// WithCloseRetries caps how often the guardian and [Provider.Stop] repeat a Close
// that failed or timed out. With zero or less a lease gets one Close in all, so
// none from them if yours has failed. By default only the shutdown timeout limits
// retries.
func WithCloseRetries(n int) Option {
	return func(o *settings.Provider) { o.Limits.CloseRetries = cmp.Or(n, -1) }
}

// WithCloseConcurrency sets how many Close calls the guardian and
// [Provider.Stop] make at once. The default, which zero or less leaves, is 256.
// Where providers differ, the lowest that was set counts.
func WithCloseConcurrency(n int) Option {
	return func(o *settings.Provider) { o.Limits.Concurrency = max(n, 0) }
}

// WithStartTimeout bounds [Start], the reading of the schema, and the start of a
// fresh process. The default is one minute.
func WithStartTimeout(d time.Duration) Option {
	return func(o *settings.Provider) { setLimit(&o.Limits.Start, d) }
}

// WithCallTimeout bounds the calls that this package makes to a running provider,
// and the guardian's wait for an Open. The default is five minutes. It never cuts
// short a Renew or Close whose context can end, such as a tracker's.
func WithCallTimeout(d time.Duration) Option {
	return func(o *settings.Provider) { setLimit(&o.Limits.Open, d) }
}

// WithOpenGrace sets how long [Provider.Open] goes on waiting for the answer
// after it is cancelled, so as to close what was opened. The default is five
// seconds.
func WithOpenGrace(d time.Duration) Option {
	return func(o *settings.Provider) { setLimit(&o.OpenGrace, d) }
}

// WithCloseTimeout bounds each Close that this package makes by itself: of a result
// that [Provider.Open] rejects, and of the leases that are left at [Provider.Stop]
// or at the host's death. The default is ten seconds.
func WithCloseTimeout(d time.Duration) Option {
	return func(o *settings.Provider) { setLimit(&o.Limits.Close, d) }
}

// WithShutdownTimeout bounds the guardian's closing of the leases that are left at
// [Provider.Stop] or at the host's death. The default is thirty seconds. Where
// providers differ in this, in [WithCloseTimeout] or in [WithCloseRetries], the
// largest value counts.
func WithShutdownTimeout(d time.Duration) Option {
	return func(o *settings.Provider) { setLimit(&o.Limits.Shutdown, d) }
}

// WithStopTimeout bounds [Provider.Stop], and the call StopProvider on
// [Provider.Conn]. The default is five seconds.
func WithStopTimeout(d time.Duration) Option {
	return func(o *settings.Provider) { setLimit(&o.StopTimeout, d) }
}

func setLimit(limit *time.Duration, d time.Duration) {
	if d > 0 {
		*limit = d
	}
}

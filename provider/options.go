package provider

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/tflease/tflease/internal/core/bound"
	"github.com/tflease/tflease/internal/host/guardian"
)

// An Option changes how [Start] runs a provider. No time limit can be turned
// off: a duration of zero or less changes nothing.
type Option func(*options)

type options struct {
	dir    string
	env    []string
	logger *slog.Logger

	schemaCache string

	terraformVersion string
	closeRetries     int
	closeConcurrency int
	freshProcess     bool
	backgroundClose  bool

	startTimeout    time.Duration
	callTimeout     time.Duration
	openGrace       time.Duration
	closeTimeout    time.Duration
	shutdownTimeout time.Duration
	stopTimeout     time.Duration

	dial func(ctx context.Context, network, address string) (net.Conn, error)
}

func newOptions(opts []Option) options {
	o := options{
		terraformVersion: "1.13.0",
		startTimeout:     time.Minute,
		callTimeout:      5 * time.Minute,
		openGrace:        5 * time.Second,
		closeTimeout:     bound.Close,
		shutdownTimeout:  bound.Shutdown,
		stopTimeout:      5 * time.Second,
		dial:             new(net.Dialer).DialContext,
	}
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	return o
}

func (o *options) limits() guardian.Limits {
	return guardian.Limits{
		Start: o.startTimeout, Open: o.callTimeout,
		Close: o.closeTimeout, Shutdown: o.shutdownTimeout, Exit: exitGrace(o.stopTimeout),
		Retries: o.closeRetries, Concurrency: o.closeConcurrency,
	}
}

// WithDir sets the provider's working directory. The default is the host's.
// A relative path given to [Start] is still relative to the host's.
func WithDir(dir string) Option {
	return func(o *options) { o.dir = dir }
}

// WithEnv adds variables, each as "NAME=value", to the environment that the
// provider inherits from the host.
func WithEnv(env ...string) Option {
	return func(o *options) { o.env = append(o.env, env...) }
}

// WithLogger sends the provider's logs and prints to logger, which must be
// trusted with whatever the provider writes. Trace lines come at
// [slog.LevelDebug] - 4. A logger that falls behind loses lines, and delays
// nothing. By default the provider is asked not to log.
func WithLogger(logger *slog.Logger) Option {
	return func(o *options) { o.logger = logger }
}

// WithTerraformVersion sets the version of Terraform that the provider is told
// it runs under. The default, which an empty version leaves, is "1.13.0". Some
// providers refuse a version that is too old for ephemeral resources.
func WithTerraformVersion(version string) Option {
	return func(o *options) { o.terraformVersion = cmp.Or(version, o.terraformVersion) }
}

// WithFreshProcess has the leases of a provider that has died closed by a fresh
// process of the same binary, configured alike. That also covers the death of
// the guardian, which takes its providers with it.
//
// The protocol does not promise that this works, since private data may point
// into the dead process, so each such Close returns a warning. The leases can
// no longer be renewed, and [Provider.Stop] returns the crash as an error.
func WithFreshProcess() Option {
	return func(o *options) { o.freshProcess = true }
}

// WithBackgroundClose has [Provider.Stop] leave the plugin running if an Open
// that was cancelled is still unanswered, and within its call timeout. Its lease
// is closed when the answer comes, and the plugin is stopped then: by this
// process, or by the guardian if this one has exited. By default Stop kills the
// plugin, and whatever that Open was about to return stays open.
func WithBackgroundClose() Option {
	return func(o *options) { o.backgroundClose = true }
}

// WithCloseRetries sets how often the guardian and [Provider.Stop] repeat a
// Close that failed or timed out. Above zero, failures also lower the number of
// calls that they make at once. The default is zero. A tracker has a setting of
// its own.
func WithCloseRetries(n int) Option {
	return func(o *options) { o.closeRetries = max(n, 0) }
}

// WithCloseConcurrency sets how many Close calls the guardian and
// [Provider.Stop] make at once. The default, which zero or less leaves, is 256.
// Where providers differ, the lowest that was set counts.
func WithCloseConcurrency(n int) Option {
	return func(o *options) { o.closeConcurrency = max(n, 0) }
}

// WithStartTimeout bounds [Start]: the handshake and reading the schema. The
// default is one minute. A Start that fails also stops the plugin, within
// [WithStopTimeout].
func WithStartTimeout(d time.Duration) Option {
	return func(o *options) { setLimit(&o.startTimeout, d) }
}

// WithCallTimeout bounds every call that this package makes to a running
// provider. The default is five minutes. A tracker puts its own, shorter
// limits on Renew and Close. It is also how long an Open may take that the
// guardian waits for after the host has died.
func WithCallTimeout(d time.Duration) Option {
	return func(o *options) { setLimit(&o.callTimeout, d) }
}

// WithOpenGrace sets how long [Provider.Open] goes on waiting for the answer
// after it is cancelled or has timed out, so as to close what was opened. The
// default is five seconds.
func WithOpenGrace(d time.Duration) Option {
	return func(o *options) { setLimit(&o.openGrace, d) }
}

// WithCloseTimeout bounds a Close that no tracker makes: that of a result
// which [Provider.Open] rejects, and those of the guardian. The default is ten
// seconds.
func WithCloseTimeout(d time.Duration) Option {
	return func(o *options) { setLimit(&o.closeTimeout, d) }
}

// WithShutdownTimeout bounds the guardian's closing of all leases after the
// host has died. The default is thirty seconds. Where providers differ in this,
// in [WithCloseTimeout] or in [WithCloseRetries], the guardian takes the most.
func WithShutdownTimeout(d time.Duration) Option {
	return func(o *options) { setLimit(&o.shutdownTimeout, d) }
}

// WithStopTimeout bounds [Provider.Stop]. The default is five seconds.
func WithStopTimeout(d time.Duration) Option {
	return func(o *options) { setLimit(&o.stopTimeout, d) }
}

func setLimit(limit *time.Duration, d time.Duration) {
	if d > 0 {
		*limit = d
	}
}

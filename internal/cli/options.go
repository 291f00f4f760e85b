package cli

import (
	"os"
	"syscall"
	"time"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/builtin"
	"github.com/tflease/tflease/internal/lang/engine"
	"github.com/tflease/tflease/provider"
)

// outageLimit is how long the renewal of a lease with no known expiry is retried.
const outageLimit = 5 * time.Minute

// Options are what the command line says.
type Options struct {
	// Request lacks what this package supplies: the environment, the hooks, the
	// built-in provider and the options of the tracker and the providers.
	Request engine.Request

	JSON, Quiet, NoColor bool

	FileNames map[string]string // base names of files, by variable
	FileArgs  bool              // {{NAME}} among the command's arguments is a file's path
	Unset     []string          // globs of inherited variables that the command does not get
	Mask      bool

	Retries      int
	RetriesGiven bool
	StopOnLost   bool
	KillAfter    time.Duration

	// If Request.Replace is set, new values restart the command, or are written
	// to its files and announced by ReplaceSignal, if that is not 0.
	Restart       bool
	ReplaceSignal syscall.Signal
	Drain         time.Duration

	CloseRetries     int
	CloseParallelism int

	StartTimeout    time.Duration
	CallTimeout     time.Duration
	RenewTimeout    time.Duration
	CloseTimeout    time.Duration
	ShutdownTimeout time.Duration
	StopTimeout     time.Duration

	Seed uint64 // of check's schedules
}

func (o *Options) trackerOptions() []ephemeral.Option {
	outage := outageLimit
	if o.RetriesGiven || o.StopOnLost {
		outage = -1 // This still slows down a provider that keeps asking for a time in the past.
	}
	return []ephemeral.Option{
		ephemeral.WithOutageRetries(outage),
		ephemeral.WithRetries(o.Retries),
		ephemeral.WithRenewTimeout(o.RenewTimeout),
		// Close should have the private data that a Renew in flight returns.
		ephemeral.WithRenewGrace(o.CloseTimeout / 2),
		ephemeral.WithCloseTimeout(o.CloseTimeout),
		ephemeral.WithCloseRetries(o.CloseRetries),
		ephemeral.WithCloseConcurrency(o.CloseParallelism),
		ephemeral.WithShutdownTimeout(o.ShutdownTimeout),
		// The job releases old leases before this, unless it cannot use the new values.
		ephemeral.WithDrainTimeout(max(o.Drain, o.KillAfter) + time.Minute),
	}
}

func (o *Options) providerOptions() []provider.Option {
	return []provider.Option{
		provider.WithStartTimeout(o.StartTimeout),
		provider.WithCallTimeout(o.CallTimeout),
		provider.WithCloseTimeout(o.CloseTimeout),
		provider.WithCloseRetries(o.CloseRetries),
		provider.WithCloseConcurrency(o.CloseParallelism),
		provider.WithShutdownTimeout(o.ShutdownTimeout),
		provider.WithStopTimeout(o.StopTimeout),
		provider.WithFreshProcess(),
		provider.WithBackgroundClose(),
	}
}

// builtinProvider says how to start this program as the provider named tflease.
func builtinProvider() engine.Builtin {
	path, _ := os.Executable() // without it the guardian cannot start either, and says so
	return engine.Builtin{Path: path, Options: []provider.Option{provider.WithEnv(builtin.Env)}}
}

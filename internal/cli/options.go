package cli

import (
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/builtin"
	"github.com/tflease/tflease/internal/cli/environ"
	"github.com/tflease/tflease/internal/cli/report"
	"github.com/tflease/tflease/internal/run"
	"github.com/tflease/tflease/provider"
)

// OnReplace says which leases a run replaces, and how its command learns of that.
type OnReplace int

// The choices of -on-replace.
const (
	FollowFiles OnReplace = iota // those that reach the command only through files, which are rewritten
	Never
	Rewrite // all; the files are rewritten, and Options.ReplaceSignal is sent if it is not 0
	Restart // all; the command is started again
)

// Options are what the command line says.
type Options struct {
	// Request lacks what this package supplies: the environment, the hooks, the
	// built-in provider and the options of the tracker and the providers.
	Request run.Request

	JSON, Quiet, NoColor bool

	FileNames map[string]string // base names of files, by variable
	FileDir   string            // empty for a private folder
	FileMode  fs.FileMode       // 0 for private
	FileOwner *environ.Owner    // nil for this user
	FileArgs  bool              // {{NAME}} among the command's arguments is a file's path
	Unset     []string          // globs of inherited variables that the command does not get
	Mask      bool

	Name   string        // by which clients find a hold or a run
	Detach bool          // a hold goes on in the background
	For    time.Duration // after which a hold ends; zero for never

	StopOnLost bool
	KillAfter  time.Duration

	OnReplace     OnReplace
	ReplaceSignal syscall.Signal
	Drain         time.Duration // zero leaves it to job.drainTime

	Retries, CloseRetries *int // caps; with nil, only time limits them
	CloseParallelism      int

	StartTimeout    time.Duration
	CallTimeout     time.Duration
	RenewTimeout    time.Duration
	CloseTimeout    time.Duration
	ShutdownTimeout time.Duration
	StopTimeout     time.Duration

	Seed uint64 // of check's schedules
}

func (o *Options) reportOptions(stream *os.File) report.Options {
	terminal, color := report.Detect(stream)
	return report.Options{JSON: o.JSON, Quiet: o.Quiet, Terminal: terminal, Color: color && !o.NoColor}
}

func (o *Options) trackerOptions() []ephemeral.Option {
	opts := []ephemeral.Option{
		ephemeral.WithRenewTimeout(o.RenewTimeout),
		ephemeral.WithCloseTimeout(o.CloseTimeout),
		ephemeral.WithCloseConcurrency(o.CloseParallelism),
		ephemeral.WithShutdownTimeout(o.ShutdownTimeout),
		// Only the job knows when an old generation is no longer in use.
		ephemeral.WithDrainTimeout(100 * 365 * 24 * time.Hour),
	}
	if o.Retries != nil {
		opts = append(opts, ephemeral.WithRetries(*o.Retries))
	}
	if o.CloseRetries != nil {
		opts = append(opts, ephemeral.WithCloseRetries(*o.CloseRetries))
	}
	return opts
}

// providerOptions leaves out the limits on closing, which providers take from the tracker.
func (o *Options) providerOptions() []provider.Option {
	return []provider.Option{
		provider.WithStartTimeout(o.StartTimeout),
		provider.WithCallTimeout(o.CallTimeout),
		provider.WithStopTimeout(o.StopTimeout),
	}
}

// builtinProvider says how to start this program as the provider named tflease.
func builtinProvider() run.Builtin {
	path, _ := os.Executable() // without it the guardian cannot start either, and says so
	return run.Builtin{Path: path, Options: []provider.Option{provider.WithEnv(builtin.Env)}}
}

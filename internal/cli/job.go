package cli

import (
	"context"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/cli/child"
	"github.com/tflease/tflease/internal/cli/environ"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/lang/engine"
)

// A job is the user's command, through all of its restarts.
type job struct {
	*session
	command child.Command
	args    []string // after the command's name

	// updates has the values of each replacement, and is nil without -on-replace.
	updates chan update
}

// An update is a set of values for the command.
type update struct {
	settings environ.Settings
	// release closes the leases that these values replace. It is nil for the first.
	release func(context.Context) hcl.Diagnostics
}

// run returns when the command has ended for the last time.
func (j *job) run(values []engine.Value) {
	if j.opts.Mask && !j.startMasking() {
		return
	}
	settings, ok := j.encode(values)
	if !ok {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if j.opts.Request.Replace {
		j.updates = make(chan update)
		j.tasks.Go(func() { j.fetchUpdates(ctx) })
	}
	// Our lines come before the command's.
	if i := j.flush(); i != nil {
		j.interrupted(i)
		return
	}

	for next := (&update{settings: settings}); next != nil; {
		process := j.start(next.settings)
		if process == nil {
			return
		}
		j.releaseAfter(ctx, 0, *next)
		next = j.wait(ctx, process, next.settings)
	}
}

// encode turns values into text, and has their secrets masked from now on.
func (s *session) encode(values []engine.Value) (environ.Settings, bool) {
	converted := make([]environ.Value, len(values))
	for i, v := range values {
		converted[i] = environ.Value(v)
	}
	settings, diags := environ.Encode(converted)
	if s.masked != nil {
		s.masked.masker.Set(secretTexts(values, settings, s.engine.Secrets()))
	}
	return settings, s.report(diags)
}

// prepare writes the command's files, and returns its arguments and environment.
func (s *session) prepare(args []string, settings environ.Settings) (_, env []string, diags hcl.Diagnostics) {
	paths, diags := s.writeFiles(settings)
	if !diags.HasErrors() && s.opts.FileArgs {
		args, diags = s.opts.withPaths(args, paths)
	}
	return args, settings.Environment(environ.Without(os.Environ(), s.opts.Unset), paths), diags
}

// start starts the command, or reports why not and returns nil.
func (j *job) start(settings environ.Settings) *child.Process {
	j.status = child.Status{} // that of a run which was stopped for this one does not count
	args, env, diags := j.prepare(j.args, settings)
	if !j.report(diags) {
		return nil
	}
	if j.losses.happened() {
		j.report(failure("Command not started", "A lease was lost before the command could start, and -on-lost=stop is set."))
		return nil
	}
	launch := child.Launch{Env: env, Handles: j.opts.ReplaceSignal, Guard: func(cmd *exec.Cmd) (string, func(), error) {
		return guardian.StartCommand(cmd, j.opts.KillAfter)
	}}
	if j.masked != nil {
		launch.Stdout, launch.Stderr = j.masked.stdout, j.masked.stderr
	}
	process, err := j.signals.Start(j.command.WithArgs(args), launch)
	if err != nil {
		j.notStarted(err)
	}
	return process
}

// wait waits for a command that was started with settings. It returns the update
// to start it again with, or nil if the job is over.
func (j *job) wait(ctx context.Context, process *child.Process, settings environ.Settings) *update {
	r := &supervisor{
		job: j, started: settings, warned: map[string]bool{},
		send: make(chan syscall.Signal, 1), terminate: make(chan struct{}), ended: make(chan struct{}),
	}
	r.stop = sync.OnceFunc(func() { close(r.terminate) })
	supervised := background(func() { r.supervise(ctx) })

	// A command may still be obeying an interrupt that came shortly before its stop.
	var since time.Time
	var err error
	j.out.Running(true)
	j.status, err = process.Wait(child.Control{
		Send: r.send, Terminate: r.terminate, KillAfter: j.opts.KillAfter, Suspending: j.out.Suspending,
		Terminating: func() {
			since = time.Now().Add(-j.opts.KillAfter)
			switch {
			case j.losses.happened():
				j.out.Notice("Stopping the command because a lease was lost")
			case j.signals.Interrupted(since):
				j.out.Notice("Stopping the command because a lease was replaced; it was interrupted, so it is not started again")
			default:
				j.out.Restarting()
			}
			j.out.FlushBriefly() // The reason comes before the command's last words.
		},
	})
	j.out.Running(false)
	j.noteSurvivors(process.Survivors())
	close(r.ended)
	<-supervised

	if err != nil {
		j.report(failure("Cannot wait for the command", err.Error()))
		return nil
	}
	if !process.Terminated() || j.losses.happened() || j.signals.Interrupted(since) {
		return nil
	}
	return r.next
}

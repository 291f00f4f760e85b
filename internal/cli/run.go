package cli

import (
	"context"
	"syscall"
	"time"

	"github.com/tflease/tflease/internal/cli/child"
	"github.com/tflease/tflease/internal/cli/report"
)

// restartPatience is how long a restart waits for files that cannot be written.
const restartPatience = 5 * time.Minute

// Run opens what opts ask for, runs the command args with the values, closes
// everything, and returns the exit status.
func Run(opts Options, args []string) int {
	s := newSession(opts)
	program, ok := s.findCommand(args)
	if !ok {
		return s.exit()
	}
	r := &runner{job: newJob(s, args), program: program}
	return r.carryOut(r.run)
}

// A runner gives a job's values to the user's command, through all its restarts.
type runner struct {
	*job
	program child.Command
}

// run returns when the command has ended for the last time.
func (r *runner) run() {
	// Our lines come before the command's.
	if i := r.flush(); i != nil {
		r.interrupted(i)
		return
	}
	u := r.awaitUpdate(r.life)
	args, env, diags := r.write(u)
	if !r.report(diags) {
		return
	}
	for r.runOnce(u, args, env) {
		r.status = child.Status{} // that of a command which was stopped for a restart does not count
		u, args, env = r.prepareRestart()
		if u == nil {
			return
		}
	}
}

// prepareRestart writes the files of the latest update, and tries again if that
// fails. It returns no update if the job is over.
func (r *runner) prepareRestart() (u *update, args, env []string) {
	ctx, cancel := context.WithTimeout(r.life, restartPatience)
	defer cancel()
	for {
		var next *update
		if i := r.signals.Await(background(func() { next = r.awaitUpdate(ctx) })); i != nil {
			r.interrupted(i)
			return nil, nil, nil
		}
		if next == nil {
			r.report(errorf("Command not started", "Its new values could not be passed on for %s.", restartPatience))
			return nil, nil, nil
		}
		args, env, diags := r.write(next)
		if !diags.HasErrors() {
			return next, args, env
		}
		r.undelivered(next, diags)
	}
}

// runOnce runs the command with u's values, and reports whether it was stopped
// to be started again.
func (r *runner) runOnce(u *update, args, env []string) (again bool) {
	if r.losses.happened() {
		return r.report(failure("Command not started", "A lease was lost before the command could start, and -on-lost=stop is set."))
	}
	r.change(func() { r.started = u })
	process := r.start(r.program.WithArgs(args), env, r.guard)
	if process == nil {
		return false
	}
	r.delivered(u)

	running, stop := context.WithCancel(r.life) // until the command ends, or must
	signals := make(chan syscall.Signal, 1)
	following := background(func() {
		defer stop()
		if r.opts.OnReplace == Restart {
			r.awaitUpdate(running)
		} else {
			r.rewriteFiles(running, u, signals)
		}
	})
	go func() {
		select {
		case <-r.losses.done:
			stop()
		case <-running.Done():
		}
	}()

	var stoppedAt time.Time
	// A command may still be obeying an interrupt that came shortly before its stop.
	interrupted := func() bool { return r.signals.Interrupted(stoppedAt.Add(-r.opts.KillAfter)) }
	waited := r.wait(process, child.Control{Send: signals, Terminate: running.Done(), Terminating: func() {
		stoppedAt = time.Now()
		switch {
		case r.losses.happened():
			r.out.Notice("Stopping the command because a lease was lost")
		case interrupted():
			r.out.Notice("Stopping the command because a lease was replaced; it was interrupted, so it is not started again")
		default:
			r.out.Restarting()
		}
		r.out.FlushBriefly() // The reason comes before the command's last words.
	}})
	stop()
	<-following

	switch {
	case !waited || !process.Terminated() || r.losses.happened() || interrupted():
		return false
	case r.signals.HungUp(stoppedAt):
		// Before the stop, the command could take it to mean "reload", and survive.
		r.out.Notice("Got SIGHUP during the restart, so the command is not started again")
		return false
	}
	return true
}

// rewriteFiles gives each update to a command that was started with the values of
// first and keeps running, until ctx ends.
func (r *runner) rewriteFiles(ctx context.Context, first *update, signals chan<- syscall.Signal) {
	warned := map[string]bool{}
	for u := r.awaitUpdate(ctx); u != nil; u = r.awaitUpdate(ctx) {
		if _, _, diags := r.write(u); diags.HasErrors() {
			r.undelivered(u, diags)
			continue
		}
		for _, name := range first.settings.Outdated(u.settings) {
			if !warned[name] {
				warned[name] = true
				r.out.Notice("The command still has the old value of %s, because its environment cannot change, and the old leases end %s; use -file or -on-replace=restart",
					name, report.FromNow(r.oldLeasesEnd(u)))
			}
		}
		if r.opts.ReplaceSignal != 0 {
			select {
			case signals <- r.opts.ReplaceSignal:
			default: // one is still on its way
			}
		}
		r.out.Updated()
		r.delivered(u)
	}
}

// oldLeasesEnd returns when the leases that u replaces end, if it is delivered now.
func (r *runner) oldLeasesEnd(u *update) time.Time {
	closed := time.Now().Add(r.drainTime(u.oldExpiry, false))
	if !u.oldExpiry.IsZero() && u.oldExpiry.Before(closed) {
		return u.oldExpiry
	}
	return closed
}

package cli

import (
	"context"
	"syscall"
	"time"

	"github.com/tflease/tflease/internal/cli/environ"
)

// fetchUpdates sends the values of each replacement to j.updates, until ctx
// ends. Values that cannot be used are reported, and the command keeps its own.
func (j *job) fetchUpdates(ctx context.Context) {
	for {
		replacement, diags := j.engine.NextValues(ctx)
		if ctx.Err() != nil {
			return
		}
		if !j.report(diags) {
			j.losses.updated(false)
			continue
		}
		if replacement == nil {
			return
		}
		settings, ok := j.encode(replacement.Values)
		if !ok {
			j.losses.updated(false)
			continue
		}
		select {
		case j.updates <- update{settings: settings, release: replacement.Release}:
		case <-ctx.Done():
		}
	}
}

// releaseAfter closes, in the background, the leases that u replaced. If ctx ends
// during the delay, they are left to the closing of the session.
func (j *job) releaseAfter(ctx context.Context, delay time.Duration, u update) {
	if u.release == nil {
		return
	}
	j.tasks.Go(func() {
		select {
		case <-time.After(delay):
			j.report(u.release(context.WithoutCancel(ctx)))
		case <-ctx.Done():
		}
	})
}

// A supervisor acts on replacements and losses during one run of the command.
type supervisor struct {
	*job
	started environ.Settings // what the command was started with
	warned  map[string]bool  // the variables that were reported as outdated

	send      chan syscall.Signal
	terminate chan struct{}
	stop      func() // closes terminate
	ended     chan struct{}

	next *update // the latest, if the command is to be restarted
}

func (r *supervisor) supervise(ctx context.Context) {
	for lost := r.losses.done; ; {
		select {
		case <-r.ended:
			return
		case <-lost:
			lost = nil
			r.stop()
		case u := <-r.updates:
			if r.opts.Restart {
				r.next = &u // releasing it releases the earlier ones too
				r.losses.updated(true)
				r.stop()
			} else {
				r.losses.updated(r.updateInPlace(ctx, u))
			}
		}
	}
}

// updateInPlace gives new values to a command that keeps running, and reports
// whether it could.
func (r *supervisor) updateInPlace(ctx context.Context, u update) bool {
	if _, diags := r.writeFiles(u.settings); !r.report(diags) {
		return false
	}
	for _, name := range r.started.Outdated(u.settings) {
		if !r.warned[name] {
			r.warned[name] = true
			r.out.Notice("The command still has the old value of %s, because its environment cannot change; use -file or -on-replace=restart", name)
		}
	}
	if r.opts.ReplaceSignal != 0 {
		select {
		case r.send <- r.opts.ReplaceSignal:
		default: // one is still on its way
		}
	}
	r.out.Updated()
	r.releaseAfter(ctx, r.opts.Drain, u)
	return true
}

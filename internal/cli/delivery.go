package cli

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/pacing"
)

// delivery is how a job stands with giving its latest update to the user. It is
// guarded by job.mu.
type delivery struct {
	notEvaluated hcl.Diagnostics // why the newest leases have no update
	notPassedOn  hcl.Diagnostics // why the last attempt to pass one on failed
	setbacks     int             // how often either has been set
	failures     int             // attempts to pass one on, in a row
	pause        *time.Timer     // runs until the next attempt
}

// awaitUpdate returns the update to pass on next, or nil once ctx or the job has
// ended. After a failure it waits before it gives the same one again.
func (j *job) awaitUpdate(ctx context.Context) (u *update) {
	j.await(ctx, func() bool {
		if j.latest != j.inUse && j.pause == nil {
			u = j.latest
		}
		return u != nil
	})
	return u
}

// write puts u's values in the files, and returns the command's arguments after
// its name, and its environment.
func (j *job) write(u *update) (args, env []string, diags hcl.Diagnostics) {
	paths, diags := j.writeFiles(u.settings)
	if diags.HasErrors() {
		return nil, nil, diags
	}
	j.change(func() { j.written, u.paths = u, paths })
	if len(j.command) == 0 {
		return nil, nil, diags
	}
	return j.invocation(j.command[1:], u.settings, paths)
}

// delivered says that the user has u's values.
func (j *job) delivered(u *update) {
	j.change(func() {
		if j.failures > 0 {
			j.out.Notice("The new values could be passed on now")
		}
		j.setInUse(u)
	})
}

// setInUse is called with j.mu held.
func (j *job) setInUse(u *update) {
	j.inUse = u
	j.notPassedOn, j.failures = nil, 0
	j.retryNow()
	j.relyOn(u)
	j.startDraining()
}

// undelivered says why u could not be passed on. That is only a warning while the
// old leases last, and is given once for a run of failures.
func (j *job) undelivered(u *update, diags hcl.Diagnostics) {
	j.change(func() {
		if j.failures == 0 {
			j.report(asWarnings(diags))
			j.out.Notice("Trying again; any old leases stay open meanwhile")
		}
		j.failures++
		j.notPassedOn = diags
		j.setBack()
		if u != j.latest {
			return
		}
		var pause *time.Timer
		pause = time.AfterFunc(pacing.Brisk.Wait(j.failures), func() {
			j.change(func() {
				if j.pause == pause {
					j.retryNow()
				}
			})
		})
		j.pause = pause
	})
}

func (d *delivery) retryNow() {
	if d.pause != nil {
		d.pause.Stop()
		d.pause = nil
	}
}

// obstacle returns why the user lacks the newest values, if an attempt has failed.
func (d *delivery) obstacle() hcl.Diagnostics { return slices.Concat(d.notPassedOn, d.notEvaluated) }

// setBack is called with j.mu held, when an attempt has failed.
func (j *job) setBack() {
	j.setbacks++
	j.checkStranded()
}

func asWarnings(diags hcl.Diagnostics) hcl.Diagnostics {
	warnings := make(hcl.Diagnostics, len(diags))
	for i, d := range diags {
		warnings[i] = new(*d)
		warnings[i].Severity = hcl.DiagWarning
	}
	return warnings
}

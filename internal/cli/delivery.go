package cli

import (
	"context"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/pacing"
)

// delivery is how a job stands with giving its latest update to the user. It is
// guarded by job.mu.
type delivery struct {
	obstacle hcl.Diagnostics // why the user lacks the newest values, if an attempt has failed
	setbacks int             // how often obstacle has been set
	failures int             // attempts in a row
	pause    *time.Timer     // runs until the next attempt

	endedInUse map[addrs.AbsResourceInstance]bool // the leases behind inUse that have ended
	stranded   bool                               // one had ended while there was an obstacle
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
	j.delivery = delivery{setbacks: j.setbacks}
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
		j.setObstacle(diags)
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

// setObstacle is called with j.mu held.
func (j *job) setObstacle(diags hcl.Diagnostics) {
	j.obstacle = diags
	j.setbacks++
	j.checkStranded()
}

// generationEnded is called with j.mu held, when a lease is lost or an old one closes.
func (j *job) generationEnded(addr addrs.AbsResourceInstance, generation int) {
	for b := range j.borrowers {
		if b.update.isFrom(addr, generation) {
			b.ended = append(b.ended, addr)
		}
	}
	if j.inUse.isFrom(addr, generation) {
		if j.endedInUse == nil {
			j.endedInUse = map[addrs.AbsResourceInstance]bool{}
		}
		j.endedInUse[addr] = true
		j.checkStranded()
	}
}

// generationRevived is called with j.mu held, when a lost lease has come back with the same value.
func (j *job) generationRevived(addr addrs.AbsResourceInstance, generation int) {
	if j.inUse.isFrom(addr, generation) {
		delete(j.endedInUse, addr)
		j.stranded = j.stranded && len(j.endedInUse) > 0
	}
}

// checkStranded makes an error of an obstacle that has outlasted a lease in use.
func (j *job) checkStranded() {
	if len(j.endedInUse) > 0 && j.obstacle != nil && !j.stranded {
		j.stranded = true
		j.report(errorf("Left without a valid lease", "A lease ended before the values of its successor could be passed on: %s.", j.obstacle[len(j.obstacle)-1].Summary))
		j.losses.record()
	}
}

func asWarnings(diags hcl.Diagnostics) hcl.Diagnostics {
	warnings := make(hcl.Diagnostics, len(diags))
	for i, d := range diags {
		warnings[i] = new(*d)
		warnings[i].Severity = hcl.DiagWarning
	}
	return warnings
}

package cli

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/run"
)

// reloadTime is how long a program that has been told of new values gets to stop
// using the old ones.
const reloadTime = 30 * time.Second

// retirement is what a job needs to close old generations at the right time. It
// is guarded by job.mu.
type retirement struct {
	old       []*oldWave // those whose time has not come, oldest first
	retired   *oldWave   // the last whose time has, or nil
	recheck   bool       // a borrower has gone, who may have kept leases of that one or earlier ones
	borrowers map[*borrower]bool
	rotating  map[addrs.AbsResourceInstance]bool // named by rotate, and not yet replaced
}

// An oldWave is the leases that one replacement has made old.
type oldWave struct {
	// release closes them and those of all earlier waves, unless they are in use.
	release func(context.Context, ...run.Generations) hcl.Diagnostics
	version int       // of the first update that does without them
	expiry  time.Time // zero if unknown
	rotated bool

	drain   *time.Timer // starts when that update is in use
	drained bool
}

// A borrower is a command of exec. The leases behind its update stay open.
type borrower struct {
	update *update
	ended  []addrs.AbsResourceInstance // those that have ended all the same, until the command is told
}

// addOldWave is called with j.mu held, once j.latest has the replacement's values.
func (j *job) addOldWave(replacement *run.Replacement) {
	w := &oldWave{release: replacement.Release, version: j.latest.version, expiry: replacement.ExpiresAt}
	for _, addr := range replacement.Replaced {
		w.rotated = w.rotated || j.rotating[addr]
		delete(j.rotating, addr)
	}
	// The wave may be kept for long.
	replacement.Snapshot, replacement.Replaced = run.Snapshot{}, nil
	j.old = append(j.old, w)
}

// startDraining is called with j.mu held, when j.inUse has been set.
func (j *job) startDraining() {
	for _, w := range j.old {
		if w.drain == nil && w.version <= j.inUse.version {
			w.drain = time.AfterFunc(j.drainTime(w.expiry, w.rotated), func() {
				j.change(func() { w.drained = true })
			})
		}
	}
}

// drainTime returns how long old leases stay open once their successors are in use.
func (j *job) drainTime(expiry time.Time, rotated bool) time.Duration {
	reloads := j.holder && len(j.command) > 0 || j.opts.ReplaceSignal != 0
	switch {
	case j.opts.OnReplace == Restart:
		return 0
	case j.opts.Drain > 0:
		return j.opts.Drain
	case j.holder && !reloads && !j.opts.hasFiles():
		return 0 // only borrowers can have the values
	case reloads || rotated || expiry.IsZero():
		return reloadTime
	}
	return time.Until(expiry) // nothing says when the user reads the files again
}

// closeOldGenerations releases each wave when its time has come, until the job ends.
// What a borrower has is left out, and released when that has gone.
func (j *job) closeOldGenerations() {
	for j.await(j.life, func() bool { return j.retireDue() || j.recheck }) {
		j.mu.Lock()
		j.recheck = false
		release, borrowed := j.retired.release, j.borrowed()
		j.mu.Unlock()
		j.tasks.Go(func() { j.report(release(context.Background(), borrowed...)) })
	}
}

// retireDue retires the waves whose time has come, and reports whether there are any.
// A wave waits for earlier ones, unless it was rotated: its secret may have leaked.
func (r *retirement) retireDue() bool {
	n := 0
	for i, w := range r.old {
		if w.drained && (i == n || w.rotated) {
			n = i + 1
		}
	}
	if n == 0 {
		return false
	}
	for _, w := range r.old[:n] {
		w.drain.Stop()
	}
	r.retired = r.old[n-1]
	r.old = slices.Delete(r.old, 0, n)
	return true
}

// borrowed lists the generations of the borrowers who may have retired ones.
func (r *retirement) borrowed() (list []run.Generations) {
	seen := map[*update]bool{}
	for b := range r.borrowers {
		if r.hasRetired(b) && !seen[b.update] {
			seen[b.update], list = true, append(list, b.update.generations)
		}
	}
	return list
}

func (r *retirement) hasRetired(b *borrower) bool {
	return r.retired != nil && b.update.version < r.retired.version
}

// tellBorrowers tells those who have g that it has ended.
func (r *retirement) tellBorrowers(g generation) {
	for b := range r.borrowers {
		if b.update.isFrom(g) {
			b.ended = append(b.ended, g.addr)
		}
	}
}

func (r *retirement) removeBorrower(b *borrower) {
	delete(r.borrowers, b)
	r.recheck = r.recheck || r.hasRetired(b)
}

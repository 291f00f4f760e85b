package cli

import (
	"maps"

	"github.com/tflease/tflease/addrs"
)

// reliance tells whether the user's values have outlived a lease whose successor
// cannot be passed on. The tracker knows nothing of that: it sees a live successor.
// It is guarded by job.mu.
type reliance struct {
	reliedOn *update // inUse, or the first update until there is one

	// ended has the replaced leases that no longer work, from those of reliedOn on:
	// a later one may be behind an update that is still being passed on.
	ended    map[generation]bool
	stranded bool // one of reliedOn's had ended while there was an obstacle
}

// A generation names one lease of an instance.
type generation struct {
	addr   addrs.AbsResourceInstance
	number int
}

// relyOn is called with j.mu held, when the user has u.
func (j *job) relyOn(u *update) {
	j.reliedOn = u
	maps.DeleteFunc(j.ended, func(g generation, _ bool) bool { return g.number < u.generations[g.addr] })
	j.stranded = j.stranded && j.reliesOnEnded()
	j.checkStranded()
}

// replacedLeaseEnded is called with j.mu held, once g both has a successor and no longer works.
func (j *job) replacedLeaseEnded(g generation) {
	if j.reliedOn != nil && g.number < j.reliedOn.generations[g.addr] {
		return
	}
	j.ended[g] = true
	if j.reliedOn.isFrom(g) {
		j.checkStranded()
	}
}

func (r *reliance) reliesOnEnded() bool {
	for g := range r.ended {
		if r.reliedOn.isFrom(g) {
			return true
		}
	}
	return false
}

// checkStranded makes an error of an obstacle that has outlasted a lease in use.
func (j *job) checkStranded() {
	if obstacle := j.obstacle(); obstacle != nil && !j.stranded && j.reliesOnEnded() {
		j.stranded = true
		j.report(errorf("Left without a valid lease", "A lease ended before the values of its successor could be passed on: %s.", obstacle[len(obstacle)-1].Summary))
		j.losses.record()
	}
}

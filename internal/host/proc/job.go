package proc

import (
	"os"
	"time"
)

// nestedTimeout bounds the wait for the guardian of a run within a job. It covers
// that guardian's default limits. One that needs longer is left to finish.
const nestedTimeout = time.Minute

// A Job is a process that may be another's child, and its descendants. On Linux
// they are recognised by ancestry, by Root's session if it leads one, or by
// Marker. Elsewhere a job is its root alone.
type Job struct {
	Root   ID     // zero if it is not known
	Marker string // an entry of their environment that no other process has
}

// Members returns the job's running processes other than Root.
func (j Job) Members() (others []ID) {
	all, _ := j.find(nil, false)
	for _, id := range all {
		if id != j.Root {
			others = append(others, id)
		}
	}
	return others
}

// End asks every process of the job to terminate and waits until all are gone.
// It kills those that are left after killAfter, and returns any that outlast
// that too. If killAfter is not positive, it kills at once.
//
// Parents are asked first, so that a script does not go on to its next line
// when its child dies. A process that starts later, such as one of a shutdown
// handler, is asked only when all the earlier ones have ended.
//
// If the job has a tflease run in it, that run's guardian and providers are
// spared. End waits for them to close their leases and exit by themselves.
func (j Job) End(killAfter time.Duration) (survivors []int) {
	left, guardians := j.find(nil, true)
	signalUntil := func(deadline time.Time, signal func(ID)) {
		for len(left) > 0 && time.Now().Before(deadline) {
			for _, id := range left {
				signal(id)
			}
			known := await(left, deadline)
			for _, id := range guardians {
				known[id] = true
			}
			left, guardians = j.find(known, true)
		}
	}
	signalUntil(time.Now().Add(killAfter), ID.terminate)
	signalUntil(time.Now().Add(sweepTimeout), func(id ID) { id.Signal(os.Kill) })
	await(guardians, time.Now().Add(nestedTimeout))
	for _, id := range left {
		survivors = append(survivors, id.PID)
	}
	return survivors
}

// await polls until the given processes have ended or the deadline comes, since
// only a parent can wait for a process. It returns those that still run, and
// the descendants that it saw meanwhile, which may since have lost their parent.
func await(ids []ID, deadline time.Time) (known map[ID]bool) {
	known = make(map[ID]bool)
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		for len(ids) > 0 && !ids[0].Running() {
			ids = ids[1:]
		}
		if len(ids) == 0 || !time.Now().Before(deadline) {
			break
		}
		for _, id := range ids[0].descendants() {
			known[id] = true
		}
		time.Sleep(min(pause, time.Until(deadline)))
	}
	for _, id := range ids {
		known[id] = true
	}
	return known
}

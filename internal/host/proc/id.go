package proc

import "os"

// An ID names one process, even after the system has reused its number. The
// zero value names none.
type ID struct {
	PID   int
	Start uint64 // when it began, in the system's own unit; 0 where that is not told
}

// Identify returns the ID of the process that has this number now. To be sure
// which that is, call it on a child that has not been reaped.
func Identify(pid int) ID { return ID{PID: pid, Start: startTime(pid)} }

// Running reports whether this very process is still running.
func (id ID) Running() bool { return id.PID > 0 && Alive(id.PID) && Identify(id.PID) == id }

// Signal sends sig to this very process, if it is still running.
func (id ID) Signal(sig os.Signal) {
	// The handle comes before the check. Where the system has handles, the
	// number can then not change hands in between.
	process, err := os.FindProcess(id.PID)
	if err != nil {
		return
	}
	if id.Running() {
		_ = process.Signal(sig) // It may have exited since, or be another user's.
	}
	_ = process.Release()
}

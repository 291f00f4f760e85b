package proc

import (
	"os"
	"slices"
	"syscall"
)

// find returns the job's running processes, parents first. known are processes
// that belonged to it earlier.
func (j Job) find(known map[ID]bool) (running []ID) {
	t := &table{entries: everyProcess()}
	marked := func(e entry) bool {
		return e.Start >= j.Root.Start && (e.ID == j.Root || known[e.ID] || t.hasMarker(e.PID, j.Marker))
	}
	// The session's number is sure to be the job's only while a member is in it.
	ownSession := false
	for _, e := range t.entries {
		ownSession = ownSession || j.Root.PID > 0 && e.session == j.Root.PID && marked(e)
	}
	for _, e := range t.subtrees(func(e entry) bool { return ownSession && e.session == j.Root.PID || marked(e) }) {
		if !e.dead && e.PID != os.Getpid() {
			running = append(running, e.ID)
		}
	}
	return running
}

func (id ID) descendants() (ids []ID) {
	for _, e := range descendants(id.PID) {
		ids = append(ids, e.ID)
	}
	if !id.Running() {
		return nil // They may be those of a stranger that has its number.
	}
	return ids
}

func (id ID) terminate() {
	id.Signal(syscall.SIGTERM)
	if e, _ := lookUp(id.PID); e.stopped {
		id.Signal(syscall.SIGCONT)
	}
}

// HasChildWith reports whether a running child of this process has arg among
// its arguments.
func HasChildWith(arg string) bool {
	return slices.ContainsFunc(children(os.Getpid()), func(e entry) bool {
		return !e.dead && slices.Contains(readList(e.PID, "cmdline"), arg)
	})
}

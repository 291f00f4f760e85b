package proc

import (
	"os"
	"slices"
	"syscall"
)

// find returns the job's running processes, parents first. known are processes
// that belonged to it earlier. With spare, it sets the guardians among them
// apart, and leaves out their descendants.
func (j Job) find(known map[ID]bool, spare bool) (running, guardians []ID) {
	t := &table{entries: everyProcess()}
	marked := func(e entry) bool {
		return e.Start >= j.Root.Start && (e.ID == j.Root || known[e.ID] || t.hasMarker(e.PID, j.Marker))
	}
	// The session's number is sure to be the job's only while a member is in it.
	ownSession := false
	for _, e := range t.entries {
		ownSession = ownSession || j.Root.PID > 0 && e.session == j.Root.PID && marked(e)
	}
	spared := make(map[int]bool)
	for _, e := range t.subtrees(func(e entry) bool { return ownSession && e.session == j.Root.PID || marked(e) }) {
		switch {
		case e.dead || e.PID == os.Getpid():
		case spared[e.parent]:
			spared[e.PID] = true
		case spare && isGuardian(e):
			spared[e.PID], guardians = true, append(guardians, e.ID)
		default:
			running = append(running, e.ID)
		}
	}
	return running, guardians
}

func isGuardian(e entry) bool {
	return e.session == e.PID && slices.Equal(readList(e.PID, "cmdline")[1:], []string{GuardianArg, ""})
}

// Suspended reports whether this very process is stopped, as by Ctrl-Z.
func (id ID) Suspended() bool {
	e, _ := lookUp(id.PID)
	return e.ID == id && e.stopped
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

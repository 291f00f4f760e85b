package proc

import (
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// family is what this process knows of its children.
var family = struct {
	sync.Mutex
	adopting bool
	plugins  map[int]bool // the children that os/exec will reap
}{plugins: make(map[int]bool)}

// Adopt makes this process the parent of every orphan among its descendants,
// for the rest of its life, and reaps them. It must start no child but through
// [Start], because once no plugin is left, all its descendants are killed.
func Adopt() {
	if unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != nil {
		return // Sweeps then search the whole table, as they do in a host.
	}
	family.Lock()
	defer family.Unlock()
	family.adopting = true
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			family.Lock()
			if len(family.plugins) > 0 { // Otherwise the last sweep reaps.
				reapOrphans()
			}
			family.Unlock()
		}
	}()
}

// orphans returns the children that are not plugins. It is called with family
// locked.
func orphans() []entry {
	return slices.DeleteFunc(children(os.Getpid()), func(e entry) bool { return family.plugins[e.PID] })
}

// reapOrphans is called with family locked.
func reapOrphans() {
	for _, e := range orphans() {
		_, _ = unix.Wait4(e.PID, nil, unix.WNOHANG, nil)
	}
}

// A tree is a plugin and its descendants.
type tree struct {
	root   ID
	marker string
	known  map[ID]bool // guarded by family

	// session is the plugin's, or 0 while that number may be a stranger's: it
	// is free for reuse once the session is empty.
	session int
}

func startTree(cmd *exec.Cmd, marker string) (*tree, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	family.Lock()
	defer family.Unlock()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	pid := cmd.Process.Pid
	family.plugins[pid] = true
	return &tree{root: Identify(pid), marker: marker, known: make(map[ID]bool), session: pid}, nil
}

// reaped says that os/exec has done with the plugin.
func (t *tree) reaped() {
	family.Lock()
	defer family.Unlock()
	delete(family.plugins, t.root.PID)
}

// Sweep kills what it can find of a plugin that another process started, and
// that may have ended long ago. It returns the survivors. The ID is zero if it
// is not known.
func Sweep(root ID, marker string) []int {
	t := &tree{root: root, marker: marker, known: map[ID]bool{root: true}}
	if slices.ContainsFunc(everyProcess(), func(e entry) bool { return e.session == root.PID && t.claims(e) }) {
		t.session = root.PID
	}
	return t.sweep()
}

func (t *tree) survey() {
	family.Lock()
	defer family.Unlock()
	if family.plugins[t.root.PID] {
		for _, e := range descendants(t.root.PID) {
			t.known[e.ID] = true
		}
	}
}

// sweep kills the tree's members until none is left, since they may fork
// meanwhile. It returns those that outlast sweepTimeout.
func (t *tree) sweep() []int {
	left := t.killMembers()
	// The time counts from the first kill, which may have waited long for the lock.
	deadline := time.Now().Add(sweepTimeout)
	for pause := time.Millisecond; len(left) > 0 && time.Now().Before(deadline); pause = min(2*pause, 50*time.Millisecond) {
		time.Sleep(pause)
		left = t.killMembers()
	}
	return left
}

func (t *tree) killMembers() (left []int) {
	family.Lock()
	defer family.Unlock()
	for _, e := range t.members() {
		// Only an adopter can wait for the dead to be reaped: it does that itself.
		if !e.dead || family.adopting {
			e.Signal(unix.SIGKILL)
			left = append(left, e.PID)
		}
	}
	if family.adopting && len(left) > 0 {
		reapOrphans()
	}
	return left
}

// members is called with family locked.
func (t *tree) members() []entry {
	var table []entry
	switch {
	case !family.adopting:
		table = everyProcess()
	case len(family.plugins) > 0:
		table = withDescendants(orphans()) // What is under another plugin is that one's.
	default:
		return descendants(os.Getpid()) // They are no other plugin's.
	}
	var members []entry
	childrenOf := make(map[int][]entry)
	for _, e := range table {
		if t.claims(e) {
			members = append(members, e)
		} else {
			childrenOf[e.parent] = append(childrenOf[e.parent], e)
		}
	}
	for i := 0; i < len(members); i++ {
		t.known[members[i].ID] = true
		members = append(members, childrenOf[members[i].PID]...)
	}
	return members
}

func (t *tree) claims(e entry) bool {
	if e.Start < t.root.Start {
		return false
	}
	return t.known[e.ID] || t.session != 0 && e.session == t.session || hasMarker(e.PID, t.marker)
}

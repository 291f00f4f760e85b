package proc

import (
	"os/exec"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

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
	now := time.Now()
	family.Lock()
	c := censusSince(now)
	if slices.ContainsFunc(c.entries, func(e entry) bool { return e.session == root.PID && t.claims(c.table, e) }) {
		t.session = root.PID
	}
	family.Unlock()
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
	now := time.Now()
	family.Lock()
	defer family.Unlock()
	c := censusSince(now)
	members := c.entries
	if !c.unowned {
		members = c.subtrees(func(e entry) bool { return t.claims(c.table, e) })
	}
	for _, e := range members {
		t.known[e.ID] = true
		// Only an adopter can wait for the dead to be reaped: it does that itself.
		if !e.dead || family.adopting {
			e.Signal(unix.SIGKILL)
			left = append(left, e.PID)
		}
	}
	if family.adopting && len(left) > 0 {
		c.reap()
	}
	return left
}

func (t *tree) claims(in *table, e entry) bool {
	if e.Start < t.root.Start {
		return false
	}
	return t.known[e.ID] || t.session != 0 && e.session == t.session || in.hasMarker(e.PID, t.marker)
}

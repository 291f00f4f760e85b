package proc

import (
	"os"
	"os/exec"
	"os/signal"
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

// reapOrphans is called with family locked.
func reapOrphans() {
	for _, e := range children(os.Getpid()) {
		if !family.plugins[e.pid] {
			_, _ = unix.Wait4(e.pid, nil, unix.WNOHANG, nil)
		}
	}
}

// A tree is a plugin and its descendants.
type tree struct {
	root   identity
	marker string
	known  map[identity]bool // guarded by family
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
	e, _ := lookUp(pid)
	return &tree{root: identity{pid, e.start}, marker: marker, known: make(map[identity]bool)}, nil
}

// Sweep kills what it can find of a plugin that another process started, and
// returns the survivors. The ID is 0 if it is not known.
func Sweep(pid int, marker string) []int {
	return (&tree{root: identity{pid: pid}, marker: marker, known: make(map[identity]bool)}).sweep()
}

func (t *tree) survey() {
	family.Lock()
	defer family.Unlock()
	if family.plugins[t.root.pid] {
		for _, e := range descendants(t.root.pid) {
			t.known[e.identity] = true
		}
	}
}

// sweep kills the tree's members until none is left, since they may fork
// meanwhile. It returns those that outlast sweepTimeout.
func (t *tree) sweep() []int {
	family.Lock()
	delete(family.plugins, t.root.pid)
	family.Unlock()
	deadline := time.Now().Add(sweepTimeout)
	for pause := time.Millisecond; ; pause *= 2 {
		left := t.killMembers()
		if len(left) == 0 || time.Now().After(deadline) {
			return left
		}
		time.Sleep(min(pause, 50*time.Millisecond))
	}
}

func (t *tree) killMembers() (left []int) {
	family.Lock()
	defer family.Unlock()
	for _, e := range t.members() {
		// Only an adopter can wait for the dead to be reaped: it does that itself.
		if !e.dead || family.adopting {
			_ = unix.Kill(e.pid, unix.SIGKILL)
			left = append(left, e.pid)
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
		table = descendants(os.Getpid())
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
		t.known[members[i].identity] = true
		members = append(members, childrenOf[members[i].pid]...)
	}
	return members
}

func (t *tree) claims(e entry) bool {
	if e.start < t.root.start {
		return false
	}
	return t.known[e.identity] || t.root.pid != 0 && e.session == t.root.pid || hasMarker(e.pid, t.marker)
}

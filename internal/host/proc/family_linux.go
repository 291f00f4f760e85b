package proc

import (
	"os"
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
	latest   census
}{plugins: make(map[int]bool)}

// A census is a table of the processes that an ended plugin may have left.
type census struct {
	*table
	began time.Time
	// unowned says that no plugin was running, so that all of them are to go.
	unowned bool
}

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
			now := time.Now()
			family.Lock()
			if len(family.plugins) > 0 { // Otherwise the last sweep reaps.
				censusSince(now).reap()
			}
			family.Unlock()
		}
	}()
}

// censusSince returns a census that began after the given time. All who waited
// for the lock during one census thus share the next, so hundreds of plugins
// that end together cost a few readings. It is called with family locked.
func censusSince(since time.Time) census {
	if family.latest.began.After(since) {
		return family.latest
	}
	c := census{began: time.Now()}
	if family.adopting {
		// What is under a running plugin belongs to that plugin.
		c.table = &table{entries: withDescendants(childrenExcept(os.Getpid(), family.plugins))}
		c.unowned = len(family.plugins) == 0
	} else {
		c.table = &table{entries: everyProcess()}
	}
	family.latest = c
	return c
}

// reap collects the adopted children that have ended. It is called with family
// locked.
func (c census) reap() {
	for _, e := range c.entries {
		// A plugin that started after the census may have been given the number.
		if e.parent == os.Getpid() && !family.plugins[e.PID] {
			_, _ = unix.Wait4(e.PID, nil, unix.WNOHANG, nil)
		}
	}
}

package cli

import (
	"sync"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

// losses decides when -on-lost=stop stops the command. Under -on-replace, a lost
// lease counts only once an attempt to replace it has failed too, or if the command
// could not be given its successor.
type losses struct {
	done      chan struct{} // closed when the command must stop; nil without -on-lost=stop
	once      sync.Once
	replacing bool

	mu               sync.Mutex
	lost, unreplaced map[addrs.AbsResourceInstance]bool
	outdated         map[addrs.AbsResourceInstance]bool // replaced since the last update
	updateFailed     bool
}

func newLosses(opts Options) *losses {
	l := &losses{
		replacing: opts.Request.Replace,
		lost:      map[addrs.AbsResourceInstance]bool{}, unreplaced: map[addrs.AbsResourceInstance]bool{},
		outdated: map[addrs.AbsResourceInstance]bool{},
	}
	if opts.StopOnLost {
		l.done = make(chan struct{})
	}
	return l
}

func (l *losses) observe(e ephemeral.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case e.Old:
		if l.updateFailed && l.outdated[e.Addr] && (e.Kind == ephemeral.EventLost || e.Kind == ephemeral.EventClosing) {
			l.record()
		}
	case e.Kind == ephemeral.EventLost:
		l.lost[e.Addr] = true
	case e.Kind == ephemeral.EventReplaceRetrying:
		l.unreplaced[e.Addr] = true
	case e.Kind == ephemeral.EventReplaced:
		delete(l.lost, e.Addr)
		delete(l.unreplaced, e.Addr)
		l.outdated[e.Addr] = true
	}
	if l.lost[e.Addr] && (!l.replacing || l.unreplaced[e.Addr]) {
		l.record()
	}
}

// updated says whether the command could be given the newest values.
func (l *losses) updated(ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.updateFailed = !ok; ok {
		clear(l.outdated)
	}
}

func (l *losses) record() {
	if l.done != nil {
		l.once.Do(func() { close(l.done) })
	}
}

func (l *losses) happened() bool { return isClosed(l.done) }

package cli

import (
	"sync"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

// losses decides when -on-lost=stop stops the command. Under -on-replace, a lost
// lease counts only once an attempt to replace it has failed too.
type losses struct {
	done      chan struct{} // closed when the command must stop; nil without -on-lost=stop
	once      sync.Once
	replacing bool

	// Only the tracker's observer uses these.
	lost, unreplaced map[addrs.AbsResourceInstance]bool
}

func newLosses(opts Options) *losses {
	l := &losses{
		replacing: opts.Request.Replace,
		lost:      map[addrs.AbsResourceInstance]bool{}, unreplaced: map[addrs.AbsResourceInstance]bool{},
	}
	if opts.StopOnLost {
		l.done = make(chan struct{})
	}
	return l
}

func (l *losses) observe(e ephemeral.Event) {
	switch {
	case e.Old:
	case e.Kind == ephemeral.EventLost:
		l.lost[e.Addr] = true
	case e.Kind == ephemeral.EventReplaceRetrying:
		l.unreplaced[e.Addr] = true
	case e.Kind == ephemeral.EventReplaced:
		delete(l.lost, e.Addr)
		delete(l.unreplaced, e.Addr)
	}
	if l.lost[e.Addr] && (!l.replacing || l.unreplaced[e.Addr]) {
		l.record()
	}
}

func (l *losses) record() {
	if l.done != nil {
		l.once.Do(func() { close(l.done) })
	}
}

func (l *losses) happened() bool { return isClosed(l.done) }

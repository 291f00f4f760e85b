package cli

import (
	"sync"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/latch"
)

// losses decides when -on-lost=stop ends the job. A lost lease that can be
// replaced counts only once an attempt to replace it has failed too.
type losses struct {
	done chan struct{} // closed when the job must end; nil without -on-lost=stop
	once sync.Once

	troubles map[addrs.AbsResourceInstance]trouble // the observer's alone
}

// A trouble is what has gone wrong with an instance.
type trouble struct {
	lost    bool
	failed  bool // an attempt to replace it has, since it was last known to be live
	refused bool // the latest attempt has failed, and none follows
}

func newLosses(opts Options) *losses {
	l := &losses{troubles: map[addrs.AbsResourceInstance]trouble{}}
	if opts.StopOnLost {
		l.done = make(chan struct{})
	}
	return l
}

// observe reports whether e tells of the successor of a lease that was lost.
func (l *losses) observe(e ephemeral.Event, replaceable bool) (replacedLost bool) {
	if e.Old {
		return false
	}
	t := l.troubles[e.Addr]
	switch e.Kind {
	case ephemeral.EventLost:
		t.lost = true
	case ephemeral.EventReplacing:
		t.refused = false
	case ephemeral.EventReplaceRetrying:
		t.failed, t.refused = true, e.RenewAt.IsZero()
	case ephemeral.EventRenewed:
		t = trouble{refused: t.refused} // a lost lease comes back if opening it again gives the same value
	case ephemeral.EventReplaced:
		replacedLost, t = t.lost, trouble{}
	}
	if t == (trouble{}) {
		delete(l.troubles, e.Addr)
	} else {
		l.troubles[e.Addr] = t
	}
	if t.lost && (!replaceable || t.failed || t.refused) {
		l.record()
	}
	return replacedLost
}

func (l *losses) record() {
	if l.done != nil {
		l.once.Do(func() { close(l.done) })
	}
}

func (l *losses) happened() bool { return latch.Closed(l.done) }

package cli

import (
	"sync"
	"time"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

// endings warns of a lease that will end under the command, because renewal no
// longer helps and it gets no successor. It does so when a third of the lease's
// lifetime is left, so that a short job hears nothing, and once for a block.
type endings struct {
	mu     sync.Mutex
	blocks map[addrs.ConfigResource]*ending
}

type ending struct {
	lifetime time.Duration // the first that an instance of the block was given
	timer    *time.Timer   // nil while renewal helps
	addr     addrs.AbsResourceInstance
}

func (x *endings) observe(e ephemeral.Event, warn func(addrs.AbsResourceInstance, time.Time)) {
	if e.Kind != ephemeral.EventRegistered && e.Kind != ephemeral.EventRenewed || e.ExpiresAt.IsZero() {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.blocks == nil {
		x.blocks = map[addrs.ConfigResource]*ending{}
	}
	left := e.ExpiresAt.Sub(e.Time)
	block := x.blocks[e.Addr.ConfigResource()]
	if block == nil {
		block = &ending{lifetime: left}
		x.blocks[e.Addr.ConfigResource()] = block
	}
	if block.timer != nil && block.addr == e.Addr && block.timer.Stop() {
		block.timer = nil // the renewal may have changed things
	}
	renewable := !e.RenewAt.IsZero() && e.RenewAt.Before(e.ExpiresAt) && left > block.lifetime/3
	if !renewable && block.timer == nil {
		block.addr = e.Addr
		block.timer = time.AfterFunc(time.Until(e.ExpiresAt)-block.lifetime/3, func() { warn(e.Addr, e.ExpiresAt) })
	}
}

func (x *endings) stop() {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, block := range x.blocks {
		if block.timer != nil {
			block.timer.Stop()
		}
	}
}

func (j *job) warnOfEnd(addr addrs.AbsResourceInstance, at time.Time) {
	if j.life.Err() == nil {
		j.out.Ending(addr, at, j.whyNoNewValues(addr))
	}
}

// whyNoNewValues says what keeps a successor of addr from the command, and what
// would help. It returns nothing if there is no such thing.
func (j *job) whyNoNewValues(addr addrs.AbsResourceInstance) string {
	uses := j.engine.Uses(addr)
	switch {
	case j.holder || j.opts.OnReplace == Restart:
		return ""
	case j.opts.OnReplace == Never:
		return "-on-replace=never is set"
	case uses.Variable:
		return "a variable of the running command cannot change; use -on-replace=restart, or only -file"
	case !j.replaces(uses):
		return "a -target is replaced only on request; use -on-replace=restart or -on-replace=none"
	}
	return ""
}

package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tflease/tflease/addrs"
)

const (
	// stillEvery is the time between the lines that say a call is under way.
	stillEvery = 10 * time.Second
	// maxListed is the number of instances above which text speaks of the block.
	maxListed = 5
)

// action is a kind of call to a provider, with the words for it.
type action struct{ name, doing, noun string }

var (
	opening   = action{"open", "Opening", "Opening"}
	reading   = action{"read", "Reading", "Read"}
	renewing  = action{"renew", "Renewing", "Renewal"}
	replacing = action{"replace", "Replacing", "Replacement"}
	closing   = action{"close", "Closing", "Closing"}
)

type block struct{ instances, registered int }

// callKey names one instance's call, or with folded those of a whole block.
type callKey struct {
	addr       addrs.AbsResourceInstance
	folded     bool
	action     action
	generation int
}

type call struct {
	began                  time.Time
	still                  *time.Timer
	total, ended, failures int
	schedule               schedule // the earliest of the leases that the call gave
}

// Expanded gives the number of a block's instances, before the first Start.
func (r *Reporter) Expanded(res addrs.ConfigResource, instances int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.block(res).instances = instances
}

// Start reports that an instance is being opened, or read if it is data.
func (r *Reporter) Start(addr addrs.AbsResourceInstance) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if firstAction(addr) == opening {
		r.unanswered[addr] = true
	}
	r.start(r.key(addr, firstAction(addr), 0), r.block(addr.ConfigResource()).instances)
}

// Leased gives the times of a lease that has opened, before End. Either may be zero.
func (r *Reporter) Leased(addr addrs.AbsResourceInstance, renewAt, expiresAt time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setSchedule(r.key(addr, opening, 0), schedule{renewAt, expiresAt})
}

func (r *Reporter) setSchedule(key callKey, t schedule) {
	if c := r.calls[key]; c != nil {
		c.schedule = c.schedule.earliest(t)
	}
}

// End reports the outcome of what Start announced.
func (r *Reporter) End(addr addrs.AbsResourceInstance, elapsed time.Duration, failed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.unanswered, addr)
	r.end(r.key(addr, firstAction(addr), 0), elapsed, failed)
}

// Abandoning names each Open that is under way as the process is about to exit.
func (r *Reporter) Abandoning() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, addr := range slices.SortedFunc(maps.Keys(r.unanswered), addrs.AbsResourceInstance.Compare) {
		r.emit(message{Level: levelWarn, Type: "log"}, addr.String(), "Still being opened; it will be closed if its provider answers within -call-timeout")
	}
}

func firstAction(addr addrs.AbsResourceInstance) action {
	if addr.Resource.Resource.Mode == addrs.DataResourceMode {
		return reading
	}
	return opening
}

func (r *Reporter) block(res addrs.ConfigResource) *block {
	if r.blocks[res] == nil {
		r.blocks[res] = new(block)
	}
	return r.blocks[res]
}

func (r *Reporter) folds(addr addrs.AbsResourceInstance) bool {
	return !r.opts.JSON && r.block(addr.ConfigResource()).instances > maxListed
}

func (r *Reporter) key(addr addrs.AbsResourceInstance, a action, generation int) callKey {
	key := callKey{addr: addr, folded: r.folds(addr), action: a, generation: generation}
	if key.folded {
		key.addr, key.generation = withoutKeys(addr), 0
	}
	return key
}

// withoutKeys returns an address that reads as that of the instance's block.
func withoutKeys(addr addrs.AbsResourceInstance) addrs.AbsResourceInstance {
	module := addrs.RootModuleInstance
	for name := range addr.Module.Steps() {
		module = module.Child(name, addrs.NoKey)
	}
	return addr.Resource.Resource.Instance(addrs.NoKey).Absolute(module)
}

func (r *Reporter) start(key callKey, siblings int) {
	if r.opts.Quiet || r.finished || r.calls[key] != nil {
		return
	}
	c := &call{began: time.Now(), total: 1}
	c.still = time.AfterFunc(stillEvery, func() { r.still(key, c) })
	r.calls[key] = c
	text := key.action.doing + "..."
	if key.folded {
		c.total = siblings
		text = fmt.Sprintf("%s %s...", key.action.doing, count(siblings, "instance"))
	}
	r.emit(hookMessage(key, "start", nil), key.addr.String(), text)
}

func (r *Reporter) still(key callKey, c *call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls[key] != c {
		return
	}
	c.still.Reset(stillEvery)
	elapsed := time.Since(c.began).Round(time.Second)
	status := fmt.Sprintf("%02dm%02ds elapsed", elapsed/time.Minute, elapsed%time.Minute/time.Second)
	if key.folded {
		status += fmt.Sprintf(", %d of %d done", c.ended, c.total)
	}
	r.emit(hookMessage(key, "progress", &elapsed), key.addr.String(),
		fmt.Sprintf("Still %s... [%s]", strings.ToLower(key.action.doing), status))
}

func (r *Reporter) end(key callKey, elapsed time.Duration, failed bool) {
	c := r.calls[key]
	if c == nil {
		return
	}
	c.ended++
	if failed {
		c.failures++
	}
	if c.ended < c.total {
		return
	}
	r.forget(key)
	suffix := ""
	if key.folded {
		elapsed, suffix = time.Since(c.began), " ("+count(c.total, "instance")+")"
	}
	elapsed = elapsed.Round(time.Second)
	switch {
	case c.failures == 0:
		if key.action == opening && (!key.folded || c.schedule != schedule{}) {
			suffix += c.schedule.clause()
		}
		m := hookMessage(key, "complete", &elapsed)
		c.schedule.addTo(m.Hook)
		r.emit(m, key.addr.String(), fmt.Sprintf("%s complete after %s%s", key.action.noun, elapsed, suffix))
	case r.opts.JSON: // in text, the diagnostic says it all
		r.emit(hookMessage(key, "errored", &elapsed), key.addr.String(),
			fmt.Sprintf("%s errored after %s", key.action.noun, elapsed))
	}
}

// Opened says that no more Start or End calls will come. A block whose opening
// was cut short stops being reported as under way.
func (r *Reporter) Opened() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.calls {
		if key.action == opening || key.action == reading {
			r.forget(key)
		}
	}
}

func (r *Reporter) forget(key callKey) {
	r.calls[key].still.Stop()
	delete(r.calls, key)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/ephemeraltest"
)

// A Breach is a way in which a run broke the contract.
type Breach struct {
	Rule     string // such as "C1"
	Text     string
	Timeline string
}

func (b *Breach) Error() string { return b.Rule + ": " + b.Text }

func breach(rule, format string, args ...any) *Breach {
	return &Breach{Rule: rule, Text: fmt.Sprintf(format, args...)}
}

// Run plays s in a synctest bubble of its own, and returns the first breach
// that it finds, or nil. It does not fail t.
func Run(t *testing.T, s Schedule) (b *Breach) {
	var timeline fmt.Stringer
	defer func() {
		// This is how synctest tells of goroutines that are blocked for good.
		if p := recover(); p != nil {
			if !strings.HasPrefix(fmt.Sprint(p), "deadlock") {
				panic(p)
			}
			if b == nil {
				b = breach("C7", "goroutines are left after all user code has returned: %v", p)
			}
		}
		if b != nil {
			b.Timeline = timeline.String()
		}
	}()
	synctest.Test(t, func(*testing.T) {
		r := newRunner(s)
		timeline = r
		r.play(s.Ops)
		b = r.judge()
	})
	return b
}

// A runner plays a schedule and writes its history.
type runner struct {
	base     clock.Clock
	clock    laptopClock
	timers   *watchedClock // the tracker's
	tracker  *ephemeral.Resources
	recorder *ephemeraltest.Recorder
	released chan struct{}               // frees a stuck observer
	named    []addrs.AbsResourceInstance // read whenever the run has settled

	mu      sync.Mutex
	last    stamp
	cancels map[*lease]context.CancelFunc
	history
}

func newRunner(s Schedule) *runner {
	r := &runner{base: clock.New(), released: make(chan struct{}), cancels: map[*lease]context.CancelFunc{}}
	r.options = s.Options
	if s.Options.Mock {
		r.base = clock.NewMock()
	}
	r.clock = laptopClock{r.base, r.base.Now(), new(atomic.Int64)}
	r.timers = &watchedClock{Clock: r.clock}
	r.recorder = ephemeraltest.NewRecorder(r.clock)
	r.clock.jumped.Store(int64(s.Options.Jitter))
	r.tracker = ephemeral.NewResources(append(trackerOptions(s.Options, r.observe), ephemeral.WithClock(r.timers))...)
	r.clock.jumped.Store(0)
	for _, op := range s.Ops {
		if op.Addr != (addrs.AbsResourceInstance{}) && !slices.Contains(r.named, op.Addr) {
			r.named = append(r.named, op.Addr)
		}
	}
	return r
}

// trackerOptions returns the options that differ from their defaults.
func trackerOptions(o Options, observer ephemeral.Observer) (opts []ephemeral.Option) {
	add := func(differs bool, opt ephemeral.Option) {
		if differs {
			opts = append(opts, opt)
		}
	}
	add(o.Observer != "", ephemeral.WithObserver(observer))
	add(o.RenewTimeout != defaults.RenewTimeout, ephemeral.WithRenewTimeout(o.RenewTimeout))
	add(o.MinInterval != defaults.MinInterval, ephemeral.WithMinRenewInterval(o.MinInterval))
	add(o.Retries != defaults.Retries, ephemeral.WithRetries(o.Retries))
	add(o.Backoff != defaults.Backoff || o.MaxBackoff != defaults.MaxBackoff, ephemeral.WithRetryBackoff(o.Backoff, o.MaxBackoff))
	add(o.Grace != defaults.Grace, ephemeral.WithRenewGrace(o.Grace))
	add(o.CloseTimeout != defaults.CloseTimeout, ephemeral.WithCloseTimeout(o.CloseTimeout))
	add(o.Shutdown != defaults.Shutdown, ephemeral.WithShutdownTimeout(o.Shutdown))
	add(o.Concurrency != defaults.Concurrency, ephemeral.WithCloseConcurrency(o.Concurrency))
	add(o.CloseRetries != defaults.CloseRetries, ephemeral.WithCloseRetries(o.CloseRetries))
	add(o.Outage != defaults.Outage, ephemeral.WithOutageRetries(o.Outage))
	if r := o.Replacing; r.On {
		add(r.Drain != replacingDefaults.Drain, ephemeral.WithDrainTimeout(r.Drain))
	}
	return opts
}

func (r *runner) play(ops []Op) {
	if o := r.options.Replacing; o.On && o.FetchFrom >= 0 {
		r.after(o.FetchFrom, r.fetchWaves)
	}
	for _, op := range append(slices.Clip(ops), Op{Op: ephemeraltest.Op{Kind: opClose}}) {
		switch {
		case !op.Race:
			r.advance(op.After)
		case r.options.Mock && op.After > 0:
			r.move(op.After)
		default:
			time.Sleep(op.After)
		}
		if op.Kind == opJump {
			r.log(func(now stamp) {
				r.jumps = append(r.jumps, jump{now, time.Duration(r.clock.jumped.Add(int64(op.Jump)))})
			})
			r.nextRound()
			continue
		}
		go r.do(context.Background(), op, caller{})
	}

	if r.options.Frozen {
		r.standStill()
	}
	// Look in on the closing a few times, and stop once it is over or overdue.
	// A close that user code starts at the last moment has a bound of its own.
	r.advance(0)
	for _, share := range []time.Duration{64, 16, 8, 4, 2, 1, 1} {
		if !r.busy() {
			break
		}
		r.advance(max(r.options.Shutdown, r.options.CloseTimeout) / share)
	}
	if r.options.Replacing.On {
		r.advance(11 * time.Minute) // for the slowest Reopen, and the close of what it returns
	}
	running := r.timers.stopAll()
	r.log(func(stamp) { r.history.timers = running })

	r.recorder.Release()
	close(r.released)
	// Whatever is started by released code, or by mistake, shows in this time.
	r.move(time.Hour)
}

// standStill lets the bound on closing pass in real time while the Mock stays
// where it is, and notes whether a close outlasts that (C6).
func (r *runner) standStill() {
	// A close that began earlier may have seen the clock move a moment ago.
	time.Sleep(r.options.Shutdown + r.options.Shutdown/16 + leastCatchUp)
	if r.options.Replacing.On {
		time.Sleep(time.Second)
	}
	synctest.Wait()
	r.log(func(stamp) {
		r.stuck = slices.ContainsFunc(r.closings, func(c *closing) bool { return c.end == notYet })
	})
}

// move moves time, and waits until all that came due has finished or is waiting.
// It spends as little of the bubble's time on a Mock as it can, because the
// tracker takes a Mock that rests for long as one that nobody moves.
func (r *runner) move(d time.Duration) {
	synctest.Wait()
	if mock, ok := r.base.(*clock.Mock); ok {
		mock.Add(d)
	} else {
		time.Sleep(d)
	}
	synctest.Wait()
}

// advance settles the run, moves time, settles it again, and reads every
// address after each.
func (r *runner) advance(d time.Duration) {
	if d > 0 {
		r.advance(0)
	}
	r.move(d)
	r.nextRound()
	for _, addr := range r.named {
		r.read(addr)
	}
	synctest.Wait() // a read that finds a lease lost sets off an event
	r.nextRound()
}

func (r *runner) nextRound() { r.log(func(stamp) { r.last.at++ }) }

// busy reports whether a call of the tracker has yet to return.
func (r *runner) busy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.closings, func(c *closing) bool { return c.end == notYet }) ||
		slices.ContainsFunc(r.leases, func(l *lease) bool { return l.register.end == notYet })
}

// log calls write with the history locked and the present stamp.
func (r *runner) log(write func(now stamp)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last = stamp{max(r.last.at, instantAt(r.clock.elapsed())), r.last.seq + 1}
	write(r.last)
}

func (r *runner) judge() *Breach {
	r.mu.Lock()
	defer r.mu.Unlock()
	return judge(&r.history)
}

// String returns the timeline so far.
func (r *runner) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.history.String()
}

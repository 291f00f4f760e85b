package closer

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/pacing"
	"github.com/tflease/tflease/internal/core/prio"
)

// A phase is how much a batch has given up to end on time.
type phase uint8

const (
	orderly phase = iota
	rushed        // order and limit have given way
	noGrace       // nor does Prepare get to wait
	overdue       // first calls are made, but not waited for
)

// lastGrace is the most grace that a task keeps once order has given way.
// Reserving more would give up order sooner, for a Renew that is rarely in flight.
const lastGrace = time.Second

// phaseStarts returns when each phase begins.
func phaseStarts(cfg Config) [overdue + 1]time.Duration {
	grace := min(max(cfg.Grace, 0), lastGrace)
	reserve := min(alarm.Add(cfg.CallTimeout, grace), cfg.Timeout/2)
	// Where the reserve is too short for both, the call keeps at least half.
	lastCall := min(cfg.CallTimeout, max(reserve-grace, reserve/2))
	return [...]time.Duration{rushed: cfg.Timeout - reserve, noGrace: cfg.Timeout - lastCall, overdue: cfg.Timeout}
}

// A job is what a batch needs of a [Task], whatever the type of its key.
type job struct {
	closer  Closer
	await   <-chan struct{}
	backend string
}

// A timer ends a grace, a call or a backoff. Its function runs with the lock
// held, and is told whether the batch's deadline made it run early.
type timer = prio.Entry[time.Duration, func(early bool)]

// A batch is one Run.
type batch struct {
	ctx context.Context
	cfg Config
	job func(task int) job

	// The group has no limit of its own, because an abandoned call must give
	// up its place while its goroutine lives on.
	workers  errgroup.Group
	entering sync.WaitGroup             // calls that are accounted for but not yet made
	begun    [overdue + 1]chan struct{} // each is closed when its phase begins
	done     chan struct{}

	mu     sync.Mutex // never held during a method of a Closer
	alarm  *alarm.Alarm
	order  *order
	queue  queue
	phase  phase
	timers prio.Queue[time.Duration, func(early bool)]

	unfinished []turn // ended tasks whose Finish is still to be called
	finishing  bool   // some goroutine is calling Finish
	spare      bool   // a worker is on its way to the queue
	left       int    // tasks that have not ended
	abandoned  bool   // some worker may never return
	errs       []error
}

func newBatch(ctx context.Context, cfg Config, tasks int, job func(int) job) *batch {
	b := &batch{
		ctx: ctx, cfg: cfg, job: job, left: tasks, errs: make([]error, tasks),
		queue: queue{places: pacing.Window{Width: cfg.Limit}, backends: map[string]*backend{}},
		done:  make(chan struct{}),
	}
	for p := range b.begun {
		b.begun[p] = make(chan struct{})
	}
	b.alarm = alarm.New(cfg.Clock, &b.mu, func() {
		defer b.mu.Unlock()
		b.expire()
	})
	return b
}

// run returns each task's error. The time that plan takes counts.
func (b *batch) run(plan func() *order) []error {
	b.mu.Lock()
	// Each phase has a timer from the start: the bound then rests neither on
	// what Now says nor on a timer being made in time.
	starts := phaseStarts(b.cfg)
	for p := rushed; p <= overdue; p++ {
		stop := alarm.Bound(b.cfg.Clock, starts[p], func() { b.enter(p) })
		defer stop()
	}
	b.order = plan()
	b.enqueueReady()
	b.recruit()
	b.mu.Unlock()

	<-b.done
	b.entering.Wait()
	b.mu.Lock()
	b.alarm.Stop()
	abandoned := b.abandoned
	b.mu.Unlock()
	if !abandoned {
		_ = b.workers.Wait() // workers keep their errors in errs
	}
	return b.errs
}

func (b *batch) enter(p phase) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p <= b.phase || b.left == 0 {
		return
	}
	for b.phase < p {
		b.phase++
		close(b.begun[b.phase])
	}
	b.alarm.Reach(phaseStarts(b.cfg)[p]) // the clock may be standing still
	b.order.giveWay()
	b.queue.giveWay()
	b.enqueueReady()
	b.expire()
}

// after sets t to run f after d.
func (b *batch) after(t *timer, d time.Duration, f func(early bool)) {
	at := alarm.Add(b.alarm.Now().Elapsed, d)
	t.Value = f
	b.timers.Set(t, at)
	if b.phase == overdue {
		at = 0
	}
	b.alarm.RingBy(at)
}

// expire runs the timers that are due. At the deadline all are, and no retry starts.
func (b *batch) expire() {
	now := b.alarm.Now().Elapsed
	for t := b.timers.First(); t != nil; t = b.timers.First() {
		early := t.Priority() > now
		if early && b.phase < overdue {
			b.alarm.RingBy(t.Priority())
			break
		}
		b.timers.Remove(t)
		t.Value(early)
	}
	if b.phase == overdue {
		for _, r := range b.queue.removeRetries() {
			b.conclude(turn{task: r.task}, r.err)
		}
	}
	b.finish()
	b.recruit()
}

// enqueueReady moves the tasks that order lets start to the queue, or first lets
// them wait. Those that make no call need no place there.
func (b *batch) enqueueReady() {
	for _, task := range b.order.takeReady() {
		j := b.job(task)
		if j.closer != nil && j.await == nil {
			b.queue.addFirst(j.backend, task)
			continue
		}
		b.workers.Go(func() error {
			b.await(task, j)
			return nil
		})
	}
}

// recruit starts a spare worker if a task could start. Each worker recruits
// before it calls out, so a call that blocks holds up no other, while quick
// calls share a few goroutines.
func (b *batch) recruit() {
	if !b.spare && b.queue.canStart() {
		b.spare = true
		b.workers.Go(b.work)
	}
}

// unlocked calls f with the lock released.
func (b *batch) unlocked(f func()) {
	b.recruit()
	b.mu.Unlock()
	f()
	b.mu.Lock()
}

func (b *batch) work() error {
	wait := b.waitInGrace
	b.mu.Lock()
	b.spare = false
	for b.queue.canStart() {
		t := b.queue.take()
		j := b.job(t.task)
		if staged, ok := j.closer.(Staged); ok && t.retry == nil {
			b.unlocked(func() {
				staged.Prepare(wait)
				limited, ok := staged.(interface{ Once() bool })
				t.once = ok && limited.Once()
			})
		}
		if retried, ok := j.closer.(Retried); ok && t.retry != nil {
			b.unlocked(func() { retried.Retrying(t.retry.err) })
		}
		b.call(t, j.closer)
	}
	b.mu.Unlock()
	return nil
}

// await waits for the close that someone else is making, if there is one, and then
// queues the task's call or, if it has none, ends it. It takes the lock.
func (b *batch) await(task int, j job) {
	until := b.begun[overdue]
	if j.closer != nil {
		until = b.begun[rushed]
	}
	if j.await != nil {
		select {
		case <-j.await:
		case <-until:
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if j.closer != nil {
		b.queue.addFirst(j.backend, task)
	} else {
		b.ended(task)
	}
	b.recruit()
}

// conclude makes err the result of t's task. The caller goes on to call finish.
func (b *batch) conclude(t turn, err error) {
	b.errs[t.task] = err
	if _, ok := b.job(t.task).closer.(Staged); ok {
		b.unfinished = append(b.unfinished, t)
		return
	}
	b.queue.release(t)
	b.ended(t.task)
}

// finish makes the Finish calls that are due, unless another goroutine is at
// it. That keeps them apart without a lock that anyone would wait for.
func (b *batch) finish() {
	if b.finishing {
		return
	}
	b.finishing = true
	for len(b.unfinished) > 0 {
		due := b.unfinished
		b.unlocked(func() {
			for _, t := range due {
				b.job(t.task).closer.(Staged).Finish(b.errs[t.task])
			}
		})
		for _, t := range due {
			b.queue.release(t)
			b.ended(t.task)
		}
		b.unfinished = append(b.unfinished[:0], b.unfinished[len(due):]...)
	}
	b.finishing = false
}

// ended lets a task's dependencies start, and Run return after the last task.
func (b *batch) ended(task int) {
	b.order.ended(task)
	b.enqueueReady()
	b.left--
	if b.left == 0 {
		close(b.done)
	}
}

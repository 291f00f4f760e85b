package closer

import (
	"container/list"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tflease/tflease/internal/core/alarm"
)

// A phase is how much a batch has given up to end on time.
type phase uint8

const (
	orderly phase = iota
	rushed        // order and limit have given way
	noGrace       // nor does Prepare get to wait
	overdue       // first calls are made, but not waited for
)

// phaseStarts returns when each phase begins.
func phaseStarts(cfg Config) [overdue + 1]time.Duration {
	grace := max(cfg.Grace, 0)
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

// A batch is one Run.
type batch struct {
	ctx context.Context
	cfg Config
	job func(task int) job

	// The group has no limit of its own, because an abandoned call must give
	// up its place while its goroutine lives on.
	workers  errgroup.Group
	entering sync.WaitGroup // calls that are accounted for but not yet made
	overdue  chan struct{}
	done     chan struct{}

	mu    sync.Mutex // never held during a method of a Closer
	alarm *alarm.Alarm
	order *order
	queue queue
	phase phase

	calls    heapOf[*call]  // those in flight
	made     uint32         // how many calls have begun
	graces   list.List      // of *grace; all are equally long, so the oldest ends first
	backoffs heapOf[*retry] // those that are not yet due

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
		queue:   queue{limit: cfg.Limit, lanes: map[laneName]*lane{}},
		overdue: make(chan struct{}), done: make(chan struct{}),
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
		timer := b.cfg.Clock.AfterFunc(starts[p], func() { b.enter(p) })
		defer timer.Stop()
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
	b.phase = p
	b.order.giveWay()
	b.enqueueReady()
	b.queue.giveWay()
	if p == overdue {
		close(b.overdue)
		b.dropRetries()
	}
	b.expire()
}

// expire acts on the graces, calls and backoffs whose time is up.
func (b *batch) expire() {
	now := b.alarm.Now().Elapsed
	b.alarm.RingBy(min(b.expireGraces(now), b.expireCalls(now), b.expireBackoffs(now)))
	b.finish()
	b.recruit()
}

// enqueueReady moves the tasks that order lets start to the queue.
func (b *batch) enqueueReady() {
	ready := b.order.takeReady()
	if b.cfg.Retries <= 0 && len(ready) > 0 {
		b.queue.addFirsts(laneName{}, ready)
		return
	}
	for i, task := range ready {
		j := b.job(int(task))
		b.queue.addFirsts(laneName{j.backend, j.closer == nil}, ready[i:i+1])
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
		if j.closer == nil {
			b.queue.release(t)
			b.await(j.await)
			b.ended(t.task)
			continue
		}
		if staged, ok := j.closer.(Staged); ok && t.retry == nil {
			b.unlocked(func() { staged.Prepare(wait) })
		}
		if retried, ok := j.closer.(Retried); ok && t.retry != nil {
			b.unlocked(func() { retried.Retrying(t.retry.err) })
		}
		b.call(t, j.closer)
	}
	b.mu.Unlock()
	return nil
}

// await waits for a close that someone else is making, if there is one.
func (b *batch) await(done <-chan struct{}) {
	if done == nil {
		return
	}
	b.unlocked(func() {
		select {
		case <-done:
		case <-b.overdue:
		}
	})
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

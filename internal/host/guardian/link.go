package guardian

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// sendTimeout is how long the guardian may leave its pipe full.
	sendTimeout = 5 * time.Second

	// releaseTimeout bounds the wait for a guardian with empty books to exit.
	releaseTimeout = 2 * time.Second

	// wakeInterval is how often a host that is kept waiting continues the guardian.
	wakeInterval = time.Second
)

// errLost is the cause of every failure that comes of the guardian's death.
var errLost = errors.New("the guardian process has ended")

var lastID atomic.Uint64

// shared is the link that new users get.
var shared struct {
	sync.Mutex
	link *link
}

// A link is the host's side of the pipes. It has a copy of the guardian's
// books, to hand to a successor if the guardian dies.
type link struct {
	users int // guarded by shared

	mu         sync.Mutex // also guards the state of its plugins, leases and calls
	guardian   *contact
	ended      bool // released, or left without a guardian
	successors int  // since a guardian last outlived shortLife
	awaiting   int  // how many wait for a plugin to start or to stop
	wakeDue    bool // the timer of keepAwake is running
	plugins    map[uint64]*Plugin
	calls      map[uint64]*Call
	lists      map[listKey]*sharedList
	guarded    map[uint64]order // the folders and commands
	drained    map[uint64]*os.File
	mirrors    map[*mirror]bool
}

// A contact is the host's hold on one guardian.
type contact struct {
	handle
	began  time.Time
	orders *outbox[order]
	gone   chan struct{} // closed when the guardian has been reaped
}

// acquire returns a link to a guardian, which may still be starting up.
func acquire() (*link, error) {
	shared.Lock()
	defer shared.Unlock()
	if shared.link == nil || shared.link.hasEnded() {
		l := &link{
			plugins: make(map[uint64]*Plugin),
			calls:   make(map[uint64]*Call),
			lists:   make(map[listKey]*sharedList),
			guarded: make(map[uint64]order),
			drained: make(map[uint64]*os.File),
			mirrors: make(map[*mirror]bool),
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		if err := l.startGuardian(); err != nil {
			return nil, fmt.Errorf("starting the guardian: %w", err)
		}
		shared.link = l
	}
	shared.link.users++
	return shared.link, nil
}

func (l *link) hasEnded() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ended
}

// startGuardian is called with l.mu held.
func (l *link) startGuardian() error {
	ordersEnd, orders, err := os.Pipe()
	if err != nil {
		return err
	}
	reports, reportsEnd, err := os.Pipe()
	if err != nil {
		closeAll(ordersEnd, orders)
		return err
	}
	process, err := launch(ordersEnd, reportsEnd)
	if err != nil {
		closeAll(orders, reports)
		return err
	}
	g := &contact{handle: process, began: time.Now(), gone: make(chan struct{})}
	g.orders = newOutbox[order](patientWriter{pipe: orders, patience: sendTimeout, wake: g.wake}, func(err error) {
		if errors.Is(err, os.ErrDeadlineExceeded) {
			g.kill() // It has missed an order, so its books are wrong.
		}
		closeAll(orders)
	})
	l.guardian = g
	go func() {
		defer close(g.gone)
		receive(reports, l.hear)
		closeAll(reports)
		g.orders.close()
		l.outlive(fmt.Errorf("%w (%s)", errLost, g.wait()))
	}()
	return nil
}

// release undoes acquire. The last user waits for the guardian to exit, and
// kills it if ctx ends first.
func (l *link) release(ctx context.Context) {
	shared.Lock()
	l.users--
	last := l.users == 0
	if last && shared.link == l {
		shared.link = nil
	}
	shared.Unlock()
	if !last {
		return
	}
	l.mu.Lock()
	l.ended = true
	g := l.guardian
	l.mu.Unlock()

	g.orders.close()
	select {
	case <-g.gone:
		return
	case <-ctx.Done():
	case <-time.After(releaseTimeout):
	}
	g.kill()
	select {
	case <-g.gone:
	case <-time.After(releaseTimeout):
	}
}

// send queues an order, as [outbox.put] does. It is called with l.mu held.
func (l *link) send(o order) <-chan struct{} { return l.guardian.orders.put(o) }

// guard puts a folder or command on the books, or updates it. Once it has
// returned nil, the guardian will know even if the host is killed.
func (l *link) guard(o order) error {
	l.mu.Lock()
	if l.ended {
		l.mu.Unlock()
		return errLost
	}
	l.guarded[o.ID] = o
	sent := l.send(o)
	l.mu.Unlock()
	<-sent
	return nil
}

// unguard takes a folder or command off the books, and returns as [outbox.put] does.
func (l *link) unguard(id uint64) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.guarded, id)
	return l.send(order{Kind: forget, ID: id})
}

// keepAwake continues the guardian, in case someone has suspended it, for as
// long as a call, a start or a stop is awaited. One timer serves them all, since
// there may be tens of thousands. It is called with l.mu held.
func (l *link) keepAwake() {
	if l.wakeDue {
		return
	}
	l.wakeDue = true
	time.AfterFunc(wakeInterval, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.wakeDue = false
		if len(l.calls)+l.awaiting > 0 {
			l.guardian.wake()
			l.keepAwake()
		}
	})
}

// await is keepAwake until done is called.
func (l *link) await() (done func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaiting++
	l.keepAwake()
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.awaiting--
	}
}

// hear takes a report. It never waits for the rest of the host, so the guardian
// never waits long for it.
func (l *link) hear(r report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.calls[r.ID]; c != nil {
		c.finish(r.Result)
	} else if p := l.plugins[r.ID]; p != nil {
		p.hear(r)
	}
}

// A patientWriter gives up on a pipe that is still full after two waits. One is
// not enough: it may have been the host that was suspended, or a reader that
// only needs waking.
type patientWriter struct {
	pipe     *os.File
	patience time.Duration
	wake     func()
}

func (w patientWriter) Write(data []byte) (written int, err error) {
	for range 2 {
		_ = w.pipe.SetWriteDeadline(time.Now().Add(w.patience)) // Windows has none.
		var n int
		n, err = w.pipe.Write(data[written:])
		written += n
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		w.wake()
	}
	return written, err
}

// Hold starts the guardian without waiting for it, and keeps it running until
// release is called. A failure to start is left for its first real user to find.
func Hold() (release func()) {
	l, err := acquire()
	if err != nil {
		return func() {}
	}
	return sync.OnceFunc(func() { l.release(context.Background()) })
}

package guardian

import (
	"context"
	"encoding/gob"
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
)

// ErrLost is the cause of every failure that comes of the guardian's death.
var ErrLost = errors.New("the guardian process has ended")

var lastID atomic.Uint64

// shared is the link that new users get.
var shared struct {
	sync.Mutex
	link *link
}

// A link is the host's side of the pipes.
type link struct {
	guardian runner
	users    int           // guarded by shared
	gone     chan struct{} // closed when the guardian has been reaped

	pipe    *os.File
	sending sync.Mutex
	orders  *gob.Encoder

	mu      sync.Mutex
	plugins map[uint64]*Plugin // those that are running; nil once the guardian has ended
}

// acquire returns a link to a guardian, which may still be starting up.
func acquire() (*link, error) {
	shared.Lock()
	defer shared.Unlock()
	if shared.link == nil {
		l, err := newLink()
		if err != nil {
			return nil, fmt.Errorf("starting the guardian: %w", err)
		}
		shared.link = l
	}
	shared.link.users++
	return shared.link, nil
}

func newLink() (*link, error) {
	ordersEnd, orders, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	reports, reportsEnd, err := os.Pipe()
	if err != nil {
		closeAll(ordersEnd, orders)
		return nil, err
	}
	guardian, err := launch(ordersEnd, reportsEnd)
	if err != nil {
		closeAll(orders, reports)
		return nil, err
	}
	l := &link{
		guardian: guardian,
		gone:     make(chan struct{}),
		pipe:     orders,
		orders:   gob.NewEncoder(patientWriter{pipe: orders, patience: sendTimeout, wake: guardian.wake}),
		plugins:  make(map[uint64]*Plugin),
	}
	go l.listen(reports)
	return l, nil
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
	closeAll(l.pipe)
	select {
	case <-l.gone:
		return
	case <-ctx.Done():
	case <-time.After(releaseTimeout):
	}
	l.guardian.kill()
	select {
	case <-l.gone:
	case <-time.After(releaseTimeout):
	}
}

// send returns once the order is in the pipe, where it outlives the host.
func (l *link) send(o order) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	err := l.orders.Encode(o)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		l.guardian.kill() // Its books are wrong from here on.
	}
	if err != nil {
		return ErrLost
	}
	return nil
}

// listen never waits for anything but the guardian, so the guardian never
// waits long for it.
func (l *link) listen(pipe *os.File) {
	defer close(l.gone)
	reports := gob.NewDecoder(pipe)
	for {
		var r report
		if reports.Decode(&r) != nil {
			break
		}
		l.mu.Lock()
		p := l.plugins[r.ID]
		if r.Kind == exited || r.Kind == notStarted {
			delete(l.plugins, r.ID)
		}
		l.mu.Unlock()
		if p != nil {
			p.hear(r)
		}
	}
	closeAll(pipe, l.pipe)

	shared.Lock()
	if shared.link == l {
		shared.link = nil
	}
	shared.Unlock()
	l.mu.Lock()
	orphans := l.plugins
	l.plugins = nil
	l.mu.Unlock()

	cause := fmt.Errorf("%w (%s)", ErrLost, l.guardian.wait())
	var sweeping sync.WaitGroup
	for _, p := range orphans {
		sweeping.Go(func() { p.abandon(cause) })
	}
	sweeping.Wait()
}

// A patientWriter gives up on a pipe that takes nothing twice running. Once is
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

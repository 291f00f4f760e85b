package guardian

import (
	"context"
	"io"
	"os"
	"sync"
)

// Drain keeps a guarded command from dying of SIGPIPE when the host does. The
// guardian holds a copy of r, the read end of a pipe that the command writes to.
// It reads nothing while the host lives, and discards all that comes afterwards.
// release closes that copy. On Windows, Drain does nothing.
func Drain(r *os.File) (release func(), err error) {
	l, err := acquire()
	if err != nil {
		return nil, err
	}
	id := lastID.Add(1)
	release = sync.OnceFunc(func() {
		l.mu.Lock()
		delete(l.drained, id)
		l.mu.Unlock()
		<-l.unguard(id)
		l.release(context.Background())
	})
	l.mu.Lock()
	l.drained[id] = r
	err = l.sendPipe(id, r)
	l.mu.Unlock()
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// sendPipe is called with l.mu held, so that pipes and orders go in one order.
func (l *link) sendPipe(id uint64, pipe *os.File) error {
	if l.guardian.files == nil {
		return nil
	}
	err := l.guardian.files.send(pipe)
	if err == nil {
		l.send(order{Kind: guardPipe, ID: id})
	}
	return err
}

// drainPipes reads the pipes until their writers or the guardian end.
func (s *server) drainPipes() {
	for _, pipe := range s.pipes {
		go func() { _, _ = io.Copy(io.Discard, pipe) }()
	}
}

package control

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// requestTimeout is how long a client has to send its request.
	requestTimeout = 5 * time.Second
	// replyTimeout is how long a client may leave a reply unread.
	replyTimeout = 30 * time.Second
	// lastReplyTimeout takes its place once the server is closing.
	lastReplyTimeout = 500 * time.Millisecond
	// maxSilent caps the clients that have yet to send a request, so that they
	// cannot use up the process's descriptors.
	maxSilent = 128
	// acceptPause follows a failure to accept, such as a lack of descriptors.
	acceptPause = 100 * time.Millisecond
	// checkInterval is how often a server looks whether clients can still find it.
	checkInterval = 10 * time.Second
)

// A Handler answers a request by calling send, which drops a client that does not
// read. ctx ends when the client has gone or the server is closing; a last reply
// can still be sent then.
type Handler func(ctx context.Context, req Request, send func(Reply))

// Server answers each client on a goroutine of its own.
type Server struct {
	owner  Owner
	handle Handler
	uid    int // of the only user who is served

	stop  context.CancelFunc
	tasks sync.WaitGroup

	mu     sync.Mutex
	socket *socket // nil once the server is closing
}

// Listen serves clients until Close. If this process is killed, the guardian
// removes the socket.
func Listen(owner Owner, handle Handler) (*Server, error) {
	return listen(owner, handle, os.Geteuid(), checkInterval)
}

func listen(owner Owner, handle Handler, uid int, checkEvery time.Duration) (*Server, error) {
	first, err := openSocket(owner)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{owner: owner, handle: handle, uid: uid, stop: stop, socket: first}
	s.tasks.Go(func() { s.accept(ctx, first.listener) })
	s.tasks.Go(func() {
		for {
			select {
			case <-time.After(checkEvery):
				s.stayReachable(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	return s, nil
}

// stayReachable opens another socket if a cleaner of temporary files has deleted any
// part of this one. The clients that are connected stay so.
func (s *Server) stayReachable(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.socket == nil || s.socket.whole() {
		return
	}
	next, err := openSocket(s.owner)
	if err != nil {
		return // until the next check
	}
	_ = s.socket.close() // what is left of it leads nowhere
	s.socket = next
	s.tasks.Go(func() { s.accept(ctx, next.listener) })
}

// Close removes the socket, ends the handlers' contexts and waits for them.
func (s *Server) Close() (err error) {
	s.mu.Lock()
	if s.socket != nil {
		err, s.socket = s.socket.close(), nil
	}
	s.mu.Unlock()
	s.stop()
	s.tasks.Wait()
	return err
}

func (s *Server) accept(ctx context.Context, listener *net.UnixListener) {
	silent := make(chan struct{}, maxSilent)
	for {
		silent <- struct{}{}
		conn, err := listener.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			<-silent
			time.Sleep(acceptPause)
		default:
			s.tasks.Go(func() { s.serve(ctx, conn, func() { <-silent }) })
		}
	}
}

// serve calls heard once the client has sent its request, or failed to.
func (s *Server) serve(serving context.Context, conn *net.UnixConn, heard func()) {
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	if checkPeer(conn, s.uid) != nil {
		heard()
		return
	}
	hurry := func() { _ = conn.SetWriteDeadline(time.Now().Add(lastReplyTimeout)) }
	defer context.AfterFunc(serving, func() {
		_ = conn.CloseRead()
		hurry()
	})()
	send := func(r Reply) {
		if serving.Err() != nil {
			hurry() // anew, since the time that the handler took is not the client's fault
		}
		defer time.AfterFunc(replyTimeout, hangUp).Stop()
		if json.NewEncoder(conn).Encode(r) != nil {
			hangUp()
		}
	}

	timeout := time.AfterFunc(requestTimeout, hangUp)
	req, err := readRequest(conn)
	timeout.Stop()
	heard()
	send(Reply{})
	if err != nil {
		send(Refusal("Request refused", "The request was not carried out, because "+err.Error()+"."))
		return
	}

	ctx, cancel := context.WithCancelCause(serving)
	defer cancel(nil)
	s.tasks.Go(func() {
		cause := awaitEnd(conn)
		if serving.Err() == nil { // else it is the server that has stopped reading
			cancel(cause)
		}
	})
	s.handle(ctx, req, send)
}

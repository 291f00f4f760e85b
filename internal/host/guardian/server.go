package guardian

import (
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// A server is the guardian's side of the pipes.
type server struct {
	reports *outbox[report]
	files   *fileSocket    // nil where files cannot be passed
	sweeps  sync.WaitGroup // those under way

	hostSuspended atomic.Bool

	mu sync.Mutex // also guards the state of its plugins and leases
	books
	calls       map[uint64]*relay // the host's, while they are in flight
	standingIn  bool              // the guardian renews every lease
	lastSIGTERM time.Time

	// These are for the clean-up.
	hostGone bool
	problems []string
}

func newServer(reports io.Writer) *server {
	return &server{
		reports: newOutbox[report](reports, func(error) {}), // If the host is dead, its orders end too.
		books:   newBooks(),
		calls:   make(map[uint64]*relay),
	}
}

// serve obeys the host until its orders end, cleans up, and returns what the
// user should be told about that.
func (s *server) serve(orders io.Reader) (problems []string) {
	defer s.reports.close()
	receive(orders, s.obey)
	return s.cleanUp()
}

// obey never waits for a plugin or for the host.
func (s *server) obey(o order) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.enter(o)
	switch o.Kind {
	case startPlugin:
		s.startProcess(s.plugins[o.ID], false)
	case stopPlugins:
		var plugins []*served
		for _, id := range o.Stop.Plugins {
			if p := s.plugins[id]; p != nil && !p.sweeping {
				plugins = append(plugins, p)
			}
		}
		s.startSweep(plugins, o.Stop)
	case guardPipe:
		if pipe, err := s.files.receive(); err == nil {
			s.pipes[o.ID] = pipe
		}
	case cancelCall:
		if c := s.calls[o.ID]; c != nil {
			c.cancel()
		}
	case callConfigure, callOpen, callRenew, callClose, callDiscard, callOther:
		s.relayForHost(o)
	}
}

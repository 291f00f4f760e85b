package guardian

import (
	"io"
	"sync"
)

// A server is the guardian's side of the pipes.
type server struct {
	reports *outbox[report]
	work    sync.WaitGroup // plugins that are being stopped

	mu sync.Mutex // also guards the state of its plugins and leases
	books
	calls  map[uint64]*relay
	lastID uint64 // the highest that the host has used, or that we have since its death

	// These are for the clean-up.
	openEnded chan struct{} // gets a value when an Open has ended
	hostGone  bool
	problems  []problem
}

func newServer(reports io.Writer) *server {
	return &server{
		reports:   newOutbox[report](reports, func(error) {}), // If the host is dead, its orders end too.
		books:     newBooks(),
		calls:     make(map[uint64]*relay),
		openEnded: make(chan struct{}, 1),
	}
}

// serve obeys the host until its orders end, cleans up, and returns what the
// user should be told about that.
func serve(orders io.Reader, reports io.Writer) (problems []string) {
	s := newServer(reports)
	defer s.reports.close()
	receive(orders, s.obey)
	return s.cleanUp()
}

// obey never waits for a plugin or for the host.
func (s *server) obey(o order) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID = max(s.lastID, o.ID)
	known := s.plugins[o.ID]
	s.enter(o)
	switch o.Kind {
	case startPlugin:
		s.startFirst(s.plugins[o.ID])
	case stopPlugin:
		if known == nil { // It died with an earlier guardian.
			s.reports.put(report{Kind: stopped, ID: o.ID})
			return
		}
		s.stop(known, o.Grace)
	case cancelCall:
		if c := s.calls[o.ID]; c != nil {
			c.cancel()
		}
	case callConfigure, callOpen, callRenew, callClose, callOther:
		s.relay(o)
	}
}

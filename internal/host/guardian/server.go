package guardian

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"

	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

// books are what the guardian must clean up, by the host's IDs.
type books struct {
	plugins  map[uint64]*pluginRecord
	leases   map[uint64]leaseRecord
	dirs     map[uint64]dirRecord
	commands map[uint64]commandRecord
}

type pluginRecord struct {
	process  *proc.Process // nil until it has started
	endpoint wire.Endpoint // zero until its handshake is done
	limits   Limits
	client   *wire.Client // nil until connect
}

// connect does nothing for a plugin that has not had its handshake.
func (p *pluginRecord) connect() {
	if p.client != nil {
		return
	}
	if client, err := wire.Dial(p.endpoint, new(net.Dialer).DialContext); err == nil {
		p.client = client
		client.Conn.Connect()
	}
}

func (p *pluginRecord) disconnect() {
	if p.client != nil {
		go closeAll(p.client.Conn) // It can block on the plugin, until that is killed.
		p.client = nil
	}
}

func newBooks() *books {
	return &books{
		plugins:  make(map[uint64]*pluginRecord),
		leases:   make(map[uint64]leaseRecord),
		dirs:     make(map[uint64]dirRecord),
		commands: make(map[uint64]commandRecord),
	}
}

// enter records an order. It touches nothing outside the books.
func (b *books) enter(o order) {
	switch o.Kind {
	case startPlugin:
		b.plugins[o.ID] = &pluginRecord{}
	case connectPlugin:
		if p := b.plugins[o.ID]; p != nil {
			p.endpoint, p.limits = o.Endpoint, o.Limits
		}
	case openLease:
		if b.plugins[o.Lease.Plugin] != nil {
			b.leases[o.ID] = o.Lease
		}
	case renewLease:
		if lease, open := b.leases[o.ID]; open {
			lease.Private = o.Lease.Private
			b.leases[o.ID] = lease
		}
	case guardDir:
		b.dirs[o.ID] = o.Dir
	case guardCommand:
		b.commands[o.ID] = o.Command
	case forget:
		delete(b.leases, o.ID)
		delete(b.dirs, o.ID)
		delete(b.commands, o.ID)
		// Only the plugin that opened a lease can close it.
		if b.plugins[o.ID] != nil {
			delete(b.plugins, o.ID)
			for id, lease := range b.leases {
				if lease.Plugin == o.ID {
					delete(b.leases, id)
				}
			}
		}
	}
}

// eachOrder reads orders until the pipe ends. An order that was cut short by
// the host's death is dropped whole.
func eachOrder(pipe io.Reader, each func(order)) {
	orders := gob.NewDecoder(pipe)
	for {
		var o order
		if orders.Decode(&o) != nil {
			return
		}
		each(o)
	}
}

// A server is the guardian's side of the pipes.
type server struct {
	books *books

	mu      sync.Mutex
	reports *gob.Encoder
}

// serve obeys the host until its orders end, cleans up, and returns what went
// wrong in that.
func serve(orders io.Reader, reports io.Writer) (problems []string) {
	s := &server{books: newBooks(), reports: gob.NewEncoder(reports)}
	eachOrder(orders, s.obey)
	return s.books.settle()
}

func (s *server) obey(o order) {
	p := s.books.plugins[o.ID]
	if o.Kind == openLease {
		p = s.books.plugins[o.Lease.Plugin]
	}
	s.books.enter(o)
	switch {
	case o.Kind == startPlugin:
		s.books.plugins[o.ID].process = s.start(o)
	case p == nil || p.process == nil:
	case o.Kind == openLease:
		// By the time that the host dies, a cleaner of temporary files may
		// have removed the socket.
		p.connect()
	case o.Kind == forget:
		p.disconnect()
	case o.Kind == surveyPlugin:
		p.process.Survey()
		s.report(report{Kind: surveyed, ID: o.ID})
	case o.Kind == killPlugin:
		p.process.Kill()
	}
}

func (s *server) start(o order) *proc.Process {
	greet := func(line string) { s.report(report{Kind: greeted, ID: o.ID, Text: line}) }
	log := func(line string) {
		if o.Logs {
			s.report(report{Kind: logged, ID: o.ID, Text: line})
		}
	}
	// The lock makes "started" the first report.
	s.mu.Lock()
	defer s.mu.Unlock()
	process, err := proc.Start(o.Spec, greet, log)
	if err != nil {
		_ = s.reports.Encode(report{Kind: notStarted, ID: o.ID, Text: whyNotStarted(err)})
		return nil
	}
	_ = s.reports.Encode(report{Kind: started, ID: o.ID, Process: process.ID()})
	go func() { s.report(report{Kind: exited, ID: o.ID, Exit: process.Exit()}) }()
	return process
}

// whyNotStarted is for a file that the host has seen to exist.
func whyNotStarted(err error) string {
	why := "it could not be run"
	switch {
	case errors.Is(err, syscall.ENOEXEC):
		why = fmt.Sprintf("it is not a program that %s/%s can run", runtime.GOOS, runtime.GOARCH)
	case errors.Is(err, fs.ErrNotExist):
		why = "the interpreter or loader that it names is missing"
	case errors.Is(err, fs.ErrPermission):
		why = "it is not executable by this user, or on this file system"
	}
	return fmt.Sprintf("%s: %v", why, err)
}

func (s *server) report(r report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.reports.Encode(r) // If the host is dead, its orders end too.
}

// removeSocket is for plugins too old to put their socket where they are told.
func removeSocket(e wire.Endpoint) {
	if info, err := os.Lstat(e.Address); err == nil && e.Network == "unix" && info.Mode()&os.ModeSocket != 0 {
		_ = os.Remove(e.Address)
	}
}

package guardian

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc/connectivity"

	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

const (
	// reapTimeout bounds the wait for a killed plugin and its descendants.
	reapTimeout = 2 * time.Second

	// lastAnswersTimeout bounds the reading of what a dead plugin had sent.
	lastAnswersTimeout = 500 * time.Millisecond
)

// dial is replaced by tests.
var dial wire.DialFunc = new(net.Dialer).DialContext

var errStarting = errors.New("the provider has not started yet")

// A process is one run of a plugin, with the guardian's connection to it.
type process struct {
	abort context.CancelFunc // ends the wait for it to start

	// These are set once ready is closed.
	ready    chan struct{}
	err      error         // why it cannot be used
	os       *proc.Process // nil if it never ran, or if someone else runs it
	endpoint wire.Endpoint
	client   *wire.Client // nil without a handshake
	readyAt  time.Time

	ended chan struct{} // closed when it has exited, or has been let go of
}

// usable returns why the process cannot be called, if there is a reason.
func (p *process) usable() error {
	switch {
	case !isClosed(p.ready):
		return errStarting
	case p.err != nil:
		return p.err
	case isClosed(p.ended):
		return errEnded
	}
	return nil
}

// startFirst starts a plugin for the host, and tells it how that goes. It is
// called with s.mu held.
func (s *server) startFirst(plugin *served) {
	p, ctx := newProcess()
	plugin.first = p
	go func() {
		p.err = s.connect(ctx, plugin, p)
		close(p.ready)
		if p.err != nil {
			s.reports.put(report{Kind: notReady, ID: plugin.id, Text: p.err.Error()})
		} else {
			s.reports.put(report{Kind: ready, ID: plugin.id, Endpoint: &p.endpoint})
		}
		p.watch(ctx, func(exit proc.Exit) { s.reports.put(report{Kind: exited, ID: plugin.id, Exit: exit}) })
	}()
}

// newProcess also returns a context that ends when the process is to stop.
func newProcess() (*process, context.Context) {
	ctx, abort := context.WithCancel(context.Background())
	return &process{abort: abort, ready: make(chan struct{}), ended: make(chan struct{})}, ctx
}

// connect runs the plugin, unless it is attached, and connects to it.
func (s *server) connect(ctx context.Context, plugin *served, p *process) (err error) {
	log := func(line string) {
		if plugin.launch.Logs {
			<-s.reports.put(report{Kind: logged, ID: plugin.id, Text: line})
		}
	}
	if plugin.launch.Running.Attached {
		p.endpoint = plugin.launch.Running
		p.client, err = wire.Dial(p.endpoint, dial)
		return err
	}
	p.endpoint, err = handshake(plugin.launch, func(spec proc.Spec) (line string, err error) {
		firstLine := make(chan string, 1)
		if p.os, err = proc.Start(spec, func(line string) { firstLine <- line }, log); err != nil {
			return "", whyNotStarted(err)
		}
		s.reports.put(report{Kind: started, ID: plugin.id, Job: proc.Job{Root: p.os.ID(), Marker: spec.Marker}})
		return awaitHandshake(ctx, p.os, firstLine)
	})
	if err != nil {
		return err
	}
	if p.client, err = wire.Dial(p.endpoint, dial); err != nil {
		return err
	}
	go p.client.Prints(context.Background(), func(piece []byte) { // It ends with the connection.
		for line := range strings.Lines(string(piece)) {
			log(strings.TrimRight(line, "\r\n"))
		}
	})
	return nil
}

// watch waits for the end of the process, or of ctx if the process is not
// ours. It passes on how it ended, and then fails the calls in flight.
func (p *process) watch(ctx context.Context, exited func(proc.Exit)) {
	var exit proc.Exit
	if p.os != nil {
		exit = p.os.Exit()
		removeSocket(p.endpoint)
	} else {
		<-ctx.Done()
	}
	exited(exit)
	close(p.ended)
	if p.client == nil {
		return
	}
	if p.os != nil {
		// An answer may be in the socket still. The state changes once its end has been read.
		ctx, cancel := context.WithTimeout(context.Background(), lastAnswersTimeout)
		defer cancel()
		p.client.Conn.WaitForStateChange(ctx, connectivity.Ready)
	}
	closeAll(p.client.Conn)
}

// stop ends a plugin's processes, and reports that. It is called with s.mu held.
func (s *server) stop(plugin *served, grace time.Duration) {
	plugin.stopped = true
	processes := []*process{plugin.first, plugin.fresh}
	s.work.Go(func() {
		var survivors []int
		for _, p := range processes {
			if p != nil {
				survivors = append(survivors, p.stop(grace)...)
			}
		}
		s.reports.put(report{Kind: stopped, ID: plugin.id, Exit: proc.Exit{Survivors: survivors}})
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.hostGone && len(survivors) > 0 {
			s.complain("could not end the provider processes %v", survivors)
		}
	})
}

// stop asks the process to exit, and kills it after grace. It returns the
// processes that it could not end.
func (p *process) stop(grace time.Duration) (survivors []int) {
	p.abort()
	<-p.ready
	if p.os == nil {
		<-p.ended
		return nil
	}
	if p.usable() == nil {
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		p.os.Survey()
		go p.client.Shutdown(ctx)
		select {
		case <-p.ended:
		case <-ctx.Done():
		}
	}
	if !isClosed(p.ended) {
		p.os.Kill()
	}
	select {
	case <-p.ended:
		return p.os.Exit().Survivors
	case <-time.After(reapTimeout):
		return []int{p.os.ID().PID}
	}
}

// removeSocket is for plugins too old to put their socket where they are told.
func removeSocket(e wire.Endpoint) {
	if e.Attached || e.Network != "unix" {
		return
	}
	if info, err := os.Lstat(e.Address); err == nil && info.Mode()&os.ModeSocket != 0 {
		_ = os.Remove(e.Address)
	}
}

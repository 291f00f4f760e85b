package guardian

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/tflease/tflease/internal/core/latch"
	"github.com/tflease/tflease/internal/core/pacing"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

const (
	// reapTimeout bounds the wait for a killed plugin and its descendants.
	reapTimeout = 2 * time.Second

	// lastAnswersTimeout bounds the reading of what a dead plugin had sent.
	lastAnswersTimeout = 500 * time.Millisecond

	// shortLife is the age below which the end of a fresh process or of a guardian
	// counts against the start of the next.
	shortLife = time.Minute
)

// dial is replaced by tests.
var dial wire.DialFunc = new(net.Dialer).DialContext

// A process is one run of a plugin, with the guardian's connection to it.
type process struct {
	wanted  context.Context // ends when the process is to stop
	dismiss context.CancelFunc

	// These are set once ready is closed.
	ready    chan struct{}
	err      error         // why it cannot be used
	os       *proc.Process // nil if it never ran, or if someone else runs it
	endpoint wire.Endpoint
	client   *wire.Client // nil without a handshake

	// These are guarded by server.mu.
	silent   time.Duration // for how long it has answered no health check
	silenced bool          // it was killed for that

	// These are set once ended is closed.
	ended   chan struct{} // closed when it has exited, or has been let go of
	crash   *Crash        // nil if it was told to stop, or was never ready
	endedAt time.Time
}

// liveProcess returns the plugin's process once that is ready. If the last one
// has ended it starts a fresh one, which all calls share.
func (s *server) liveProcess(ctx context.Context, plugin *served) (*process, error) {
	s.mu.Lock()
	if dying := plugin.process; dying != nil && dying.silenced {
		s.mu.Unlock()
		if !await(ctx, dying.ended) {
			return nil, ctx.Err()
		}
		s.mu.Lock()
	}
	if plugin.stopped {
		s.mu.Unlock()
		return nil, ErrStopped
	}
	if plugin.process == nil || latch.Closed(plugin.process.ended) {
		s.startProcess(plugin, true)
	}
	p := plugin.process
	s.mu.Unlock()
	switch {
	case !await(ctx, p.ready):
		return nil, ctx.Err()
	case p.err != nil:
		return nil, &RestartError{Cause: p.err.Error()}
	}
	return p, nil
}

// startProcess starts the plugin's first process or a fresh one, and looks after
// it until it ends. It is called with s.mu held.
func (s *server) startProcess(plugin *served, fresh bool) {
	var notBefore time.Time
	if plugin.earlyEnds > 0 {
		notBefore = plugin.process.endedAt.Add(pacing.Brisk.Wait(plugin.earlyEnds))
	}
	p := &process{ready: make(chan struct{}), ended: make(chan struct{})}
	p.wanted, p.dismiss = context.WithCancel(context.Background())
	plugin.process = p
	configuration := plugin.configuration
	go func() {
		if fresh {
			p.err = s.restart(plugin, p, notBefore, configuration)
		} else {
			p.err = s.connect(p.wanted, plugin, p)
		}
		if p.err == nil {
			s.reports.put(report{Kind: ready, ID: plugin.id, Endpoint: &p.endpoint})
		} else {
			s.reports.put(report{Kind: notReady, ID: plugin.id, Text: p.err.Error()})
		}
		close(p.ready)
		s.supervise(plugin, p, fresh)
	}()
}

// restart makes a fresh process as ready as the plugin's first was.
func (s *server) restart(plugin *served, p *process, notBefore time.Time, configuration []byte) error {
	select {
	case <-time.After(time.Until(notBefore)):
	case <-p.wanted.Done():
		return ErrStopped
	}
	if plugin.launch.Running.Attached {
		return s.connect(p.wanted, plugin, p)
	}
	limit := plugin.launch.Limits.Start
	ctx, cancel := context.WithTimeout(p.wanted, limit)
	defer cancel()
	_ = os.Mkdir(plugin.launch.SocketDir, 0o700) // A cleaner of temporary files may have removed it.
	err := s.connect(ctx, plugin, p)
	if err == nil {
		err = p.configure(ctx, configuration)
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("it was not ready after %v", limit)
	}
	return err
}

// configure repeats the calls that the plugin's first process was prepared with.
func (p *process) configure(ctx context.Context, request []byte) error {
	// Some providers set themselves up when they are asked for their schema.
	if _, err := p.client.CallEncoded(ctx, wire.GetSchema.Path(p.client.Version), []byte{}); err != nil {
		return fmt.Errorf("reading its schema: %w", err)
	}
	if request == nil {
		return nil
	}
	if err := callError(p.client.CallEncoded(ctx, wire.Configure.Path(p.client.Version), request)); err != nil {
		return fmt.Errorf("configuring it: %w", err)
	}
	return nil
}

// connect runs the plugin, unless it is attached, and connects to it.
func (s *server) connect(ctx context.Context, plugin *served, p *process) (err error) {
	if plugin.launch.Running.Attached {
		p.endpoint = plugin.launch.Running
		p.client, err = wire.Dial(p.endpoint, dial)
		return err
	}
	printed := func(line string) { s.passOutput(plugin, line) }
	p.endpoint, err = handshake(plugin.launch, func(spec proc.Spec) (line string, err error) {
		firstLine := make(chan string, 1)
		p.os, err = proc.Start(spec, func(line string) { firstLine <- line }, printed)
		if err != nil {
			return "", whyNotStarted(err)
		}
		s.reports.put(report{Kind: started, ID: plugin.id, Job: proc.Job{Root: p.os.ID(), Marker: spec.Marker}})
		return awaitHandshake(ctx, p.os, firstLine)
	})
	if err != nil {
		return err
	}
	p.client, err = wire.Dial(p.endpoint, dial)
	if err == nil {
		go p.client.Prints(context.Background(), printed) // It ends with the connection.
	}
	return err
}

// passOutput sends the host a line that a plugin has printed. It holds the plugin
// to the host's pace, but not to that of a host that is suspended.
func (s *server) passOutput(plugin *served, line string) {
	r := report{Kind: logged, ID: plugin.id, Text: line}
	if text, ok := strings.CutPrefix(line, wire.NoticeMark); ok {
		r.Kind, r.Text = noticed, text
	}
	if r.Kind == logged && !plugin.launch.Logs || s.hostSuspended.Load() {
		return
	}
	select {
	case <-s.reports.put(r):
	case <-time.After(hostPollInterval):
	}
}

// supervise waits for the end of a process, tells the host if it was a crash,
// and then fails the calls in flight.
func (s *server) supervise(plugin *served, p *process, fresh bool) {
	readyAt := time.Now()
	var exit proc.Exit
	switch {
	case p.os != nil && p.err != nil:
		p.os.Kill()
		exit = p.os.Exit()
	case p.os != nil:
		go s.checkHealth(plugin, p)
		exit = p.os.Exit()
		if p.wanted.Err() == nil {
			p.crash = s.crashOf(p, exit, readyAt)
		}
	case p.err == nil:
		<-p.wanted.Done()
	}
	removeSocket(p.endpoint)
	p.dismiss()

	s.mu.Lock()
	p.endedAt = time.Now()
	plugin.survivors = append(plugin.survivors, exit.Survivors...)
	if fresh && p.endedAt.Sub(readyAt) < shortLife {
		plugin.earlyEnds++
	} else {
		plugin.earlyEnds = 0
	}
	// Under the lock, so that a call that the host makes on this news finds the process ended.
	if p.crash != nil {
		s.reports.put(report{Kind: crashed, ID: plugin.id, Crash: p.crash})
	}
	close(p.ended)
	s.mu.Unlock()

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

// explain returns the end of the process in place of the error that it gave a call.
func (p *process) explain(ctx context.Context, err error) error {
	if status.Code(err) == codes.Unavailable && p.os != nil {
		ctx, cancel := context.WithTimeout(ctx, CrashWait)
		defer cancel()
		await(ctx, p.ended)
	}
	switch {
	case !latch.Closed(p.ended):
		return err
	case p.crash != nil:
		return p.crash
	}
	return ErrStopped
}

// stop asks the process to exit, and kills it after grace. It reports whether it has ended.
func (p *process) stop(grace time.Duration) bool {
	p.dismiss()
	<-p.ready
	if p.os != nil && p.err == nil && !latch.Closed(p.ended) {
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		p.os.Survey()
		go p.client.Shutdown(ctx)
		if !await(ctx, p.ended) {
			p.os.Kill()
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), reapTimeout)
	defer cancel()
	return await(ctx, p.ended)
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

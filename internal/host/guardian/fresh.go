package guardian

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

const (
	// CrashWait is how long a broken connection waits for news of a crash,
	// which explains it better.
	CrashWait = 2 * time.Second

	// restartPause is the wait after a fresh process has failed to start. Calls
	// get its error meanwhile, so that a thousand leases do not start a thousand.
	restartPause = 250 * time.Millisecond
)

// sendClose sends a Close to the plugin's first process. If that is dead or
// dies meanwhile, and the plugin allows it, the Close goes to a fresh one.
func (s *server) sendClose(ctx context.Context, first *process, c *relay) report {
	r := first.send(ctx, callClose, "", c.request)
	if !c.plugin.launch.Fresh || r.Code != codes.Unavailable || !first.hasDied(ctx) {
		return r
	}
	p, err := s.freshProcess(ctx, c.plugin)
	switch {
	case errors.Is(err, errStopped):
		return r
	case err != nil:
		r = report{Code: codes.FailedPrecondition, Text: err.Error()}
	default:
		if r = p.send(ctx, callClose, "", c.request); r.Code == codes.Unavailable && p.hasDied(ctx) {
			r = report{Code: codes.Aborted, Text: "it ended too" + p.exitStatus()}
		}
	}
	r.Fresh = true
	return r
}

// hasDied tells whether a broken connection means that the process is dead.
func (p *process) hasDied(ctx context.Context) bool {
	if p == nil {
		return true
	}
	select {
	case <-p.ended:
	case <-ctx.Done():
	case <-time.After(CrashWait):
	}
	return isClosed(p.ended)
}

// exitStatus is for the end of a sentence about a process that has ended.
func (p *process) exitStatus() string {
	if p.os == nil {
		return ""
	}
	return " (" + p.os.Exit().Status + ")"
}

// freshProcess returns a configured process to stand in for the plugin's dead
// one. Calls share it for as long as it lives.
func (s *server) freshProcess(ctx context.Context, plugin *served) (*process, error) {
	s.mu.Lock()
	if plugin.stopped {
		s.mu.Unlock()
		return nil, errStopped
	}
	if plugin.fresh == nil || plugin.fresh.spent() {
		s.startFresh(plugin)
	}
	p := plugin.fresh
	s.mu.Unlock()
	select {
	case <-p.ready:
		return p, p.err
	case <-ctx.Done():
		return nil, errStarting
	}
}

// spent reports whether it is time to replace a fresh process.
func (p *process) spent() bool {
	return isClosed(p.ended) && (p.err == nil || time.Since(p.readyAt) > restartPause)
}

// startFresh is called with s.mu held.
func (s *server) startFresh(plugin *served) {
	p, ctx := newProcess()
	plugin.fresh = p
	configuration := plugin.configuration
	go func() {
		limit := plugin.launch.Limits.Start
		starting, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		if !plugin.launch.Running.Attached {
			_ = os.Mkdir(plugin.launch.SocketDir, 0o700) // A cleaner of temporary files may have removed it.
		}
		if p.err = s.connect(starting, plugin, p); p.err == nil && !p.endpoint.Attached {
			p.err = p.configure(starting, configuration)
		}
		if p.err != nil && errors.Is(starting.Err(), context.DeadlineExceeded) {
			p.err = fmt.Errorf("it was not ready after %v", limit)
		}
		p.readyAt = time.Now()
		close(p.ready)
		if p.err != nil {
			go p.stop(0) // Stopping the plugin waits for this too.
		}
		p.watch(ctx, func(proc.Exit) {})
	}()
}

// configure repeats the calls that made the plugin's first process ready.
func (p *process) configure(ctx context.Context, request []byte) error {
	// Some providers set themselves up when they are asked for their schema.
	if _, err := p.client.CallEncoded(ctx, wire.GetSchema.Path(p.client.Version), []byte{}); err != nil {
		return fmt.Errorf("reading its schema: %w", err)
	}
	if request == nil {
		return nil
	}
	response, err := p.client.CallEncoded(ctx, wire.Configure.Path(p.client.Version), request)
	if err == nil {
		err = responseError(response)
	}
	if err != nil {
		return fmt.Errorf("configuring it: %w", err)
	}
	return nil
}

// responseError returns the errors in the response to a Configure or a Close.
func responseError(encoded []byte) error {
	var response wire.DiagnosticsResponse
	if err := wire.Unmarshal(encoded, &response); err != nil {
		return err
	}
	var errs []error
	for _, d := range response.GetDiagnostics() {
		switch {
		case d.GetSeverity() == wire.Diagnostic_WARNING:
		case d.GetDetail() == "":
			errs = append(errs, errors.New(d.GetSummary()))
		default:
			errs = append(errs, errors.New(d.GetSummary()+": "+d.GetDetail()))
		}
	}
	return errors.Join(errs...)
}

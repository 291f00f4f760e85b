// Package cli carries out tflease's commands. It joins the engine, the output
// and the user's command, and decides what a signal means at each stage.
package cli

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/cli/child"
	"github.com/tflease/tflease/internal/cli/report"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/lang/engine"
	"github.com/tflease/tflease/provider"
)

// ExitError is the exit status for an error of tflease's own, as in env(1).
const ExitError = 125

// Options are what the command line says.
type Options struct {
	// Request lacks what this package supplies: the environment, the hooks and
	// the options of the tracker and the providers.
	Request engine.Request

	JSON, Quiet, NoColor bool

	Retries    int
	StopOnLost bool
	KillAfter  time.Duration

	StartTimeout    time.Duration
	CallTimeout     time.Duration
	RenewTimeout    time.Duration
	CloseTimeout    time.Duration
	ShutdownTimeout time.Duration
	StopTimeout     time.Duration
}

// session is one invocation, from loading the configuration to closing.
type session struct {
	opts    Options
	signals *child.Signals
	out     *report.Reporter
	engine  *engine.Engine // nil until loaded

	lost     chan struct{} // closed when a lease is lost
	markLost func()

	status    child.Status // the command's, or that of the signal that prevented it
	failed    bool
	abandoned bool // work is still under way, and the guardian will finish it
}

// invoke loads the configuration, calls work, closes all that work opened, and
// returns the exit status. If check fails, nothing else is done.
func invoke(opts Options, check func(*session) bool, work func(*session)) int {
	s := &session{opts: opts, signals: child.Catch(), out: newReporter(opts), lost: make(chan struct{})}
	s.markLost = sync.OnceFunc(func() { close(s.lost) })

	if check == nil || check(s) {
		release := guardian.Hold() // starts it while the configuration loads
		if s.load() {
			work(s)
			s.close()
		}
		if !s.abandoned {
			release()
		}
	}

	s.out.Finish()
	if s.abandoned || s.flush() != nil {
		s.out.FlushBriefly()
	}
	s.signals.Release()
	s.signals.PassOnInterrupt(s.status)
	if s.status.ExitCode() == 0 && s.failed {
		return ExitError
	}
	return s.status.ExitCode()
}

// flush waits for the reader of stderr, which may be slow, until a signal comes.
func (s *session) flush() *child.Interrupt { return s.signals.Await(background(s.out.Flush)) }

func newReporter(opts Options) *report.Reporter {
	terminal, color := report.Detect(os.Stderr)
	return report.New(os.Stderr, report.Options{
		JSON: opts.JSON, Quiet: opts.Quiet, Terminal: terminal, Color: color && !opts.NoColor,
	})
}

// Fail reports an error that is found before any command begins, and returns
// the exit status.
func Fail(opts Options, summary, detail string) int {
	child.SurviveBrokenPipe()
	out := newReporter(opts)
	out.Diagnostics(failure(summary, detail), nil)
	out.Flush()
	return ExitError
}

// Print writes a command's result to stdout, and returns the exit status.
func Print(opts Options, text string) int {
	if _, err := os.Stdout.WriteString(text); err != nil {
		return Fail(opts, "Cannot write the output", err.Error())
	}
	return 0
}

func failure(summary, detail string) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary, Detail: detail}}
}

// report shows diags and returns whether they are free of errors.
func (s *session) report(diags hcl.Diagnostics) bool {
	var src report.Sources
	if s.engine != nil {
		src = s.engine.Sources()
	}
	s.out.Diagnostics(diags, src)
	s.failed = s.failed || diags.HasErrors()
	return !diags.HasErrors()
}

func (s *session) request() engine.Request {
	o, req := s.opts, s.opts.Request
	req.Environ = os.Environ()
	req.Hooks = engine.Hooks{
		NotOpened: s.out.NotOpened,
		Expanded:  s.out.Expanded,
		Start:     s.out.Start,
		End:       s.out.End,
		ProviderLost: func(name string, diags hcl.Diagnostics) {
			s.out.ProviderLost(name, diags)
			s.markLost()
		},
	}
	req.Tracker = []ephemeral.Option{
		ephemeral.WithObserver(s.observe),
		ephemeral.WithRetries(o.Retries),
		ephemeral.WithRenewTimeout(o.RenewTimeout),
		ephemeral.WithCloseTimeout(o.CloseTimeout),
		ephemeral.WithShutdownTimeout(o.ShutdownTimeout),
	}
	req.Provider = []provider.Option{
		provider.WithStartTimeout(o.StartTimeout),
		provider.WithCallTimeout(o.CallTimeout),
		provider.WithCloseTimeout(o.CloseTimeout),
		provider.WithShutdownTimeout(o.ShutdownTimeout),
		provider.WithStopTimeout(o.StopTimeout),
	}
	return req
}

func (s *session) observe(_ context.Context, e ephemeral.Event) {
	e.Diagnostics = s.engine.ScrubDiagnostics(e.Diagnostics)
	s.out.Observe(e)
	if e.Kind == ephemeral.EventLost {
		s.markLost()
	}
}

// background runs f on a goroutine, which ends with the process if a signal
// makes the caller stop waiting.
func background(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

// load may block on a -var-file that is a pipe. Nothing is open yet, so a
// signal does not wait for it.
func (s *session) load() bool {
	var (
		loaded *engine.Engine
		diags  hcl.Diagnostics
	)
	req := s.request()
	if i := s.signals.Await(background(func() { loaded, diags = engine.Load(req) })); i != nil {
		s.interrupted(i)
		return false
	}
	s.engine = loaded
	return s.report(diags)
}

// step runs a call of the engine, cancels it on a signal and reports what it
// returns. The caller may go on, and read what call stored, if step is true.
func (s *session) step(call func(context.Context) hcl.Diagnostics) bool {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var diags hcl.Diagnostics
	done := background(func() { diags = call(ctx) })
	i := s.signals.Await(done)
	if i != nil {
		cancel()
		s.interrupted(i)
		if !s.awaitCleanUp(done) {
			return false
		}
	}
	s.out.Opened()
	return s.report(diags) && i == nil
}

func (s *session) interrupted(i *child.Interrupt) {
	s.status = i.Status()
	s.out.Notice("Interrupted by %s; closing what was opened", i.Name())
}

func (s *session) close() {
	if s.abandoned {
		return
	}
	var diags hcl.Diagnostics
	if s.awaitCleanUp(background(func() { diags = s.engine.Close(context.Background()) })) {
		s.report(diags)
	}
}

// awaitCleanUp waits for done, and returns false if the user will not. A first
// signal is not enough: the runner or container that sent it may end the
// guardian as soon as this process exits.
func (s *session) awaitCleanUp(done <-chan struct{}) bool {
	for {
		i := s.signals.Await(done)
		switch {
		case i == nil:
			return true
		case i.Insistent:
			s.out.Notice("Interrupted again; the remaining leases are being closed in the background")
			if s.status.ExitCode() == 0 {
				s.status = i.Status()
			}
			s.out.Abandoning()
			s.abandoned = true
			return false
		case i.CanInsist():
			s.out.Notice("Got %s while closing; interrupt again to stop waiting", i.Name())
		default:
			s.out.Notice("Got %s while closing; closing goes on", i.Name())
		}
	}
}

// Package cli carries out tflease's commands. It joins the engine, the output
// and the user's command, and decides what a signal means at each stage.
package cli

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/cli/child"
	"github.com/tflease/tflease/internal/cli/environ"
	"github.com/tflease/tflease/internal/cli/report"
	"github.com/tflease/tflease/internal/core/latch"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/run"
	"github.com/tflease/tflease/provider"
)

// ExitError is the exit status for an error of tflease's own, as in env(1).
const ExitError = 125

// promptGrace is how long Ctrl-C waits for an Open before it leaves that to the
// guardian.
const promptGrace = 3 * time.Second

// session is one invocation, from loading the configuration to closing.
type session struct {
	opts     Options
	signals  *child.Signals
	out      *report.Reporter
	logFile  *report.Reporter // nil without TF_LOG_PATH
	engine   *run.Engine      // nil until loaded
	folder   environ.Folder
	masked   *maskedOutput // nil without -mask
	losses   *losses
	tasks    sync.WaitGroup        // of a job; they end once the engine has closed
	observer func(ephemeral.Event) // a job's, or nil

	status    child.Status // the command's, or that of the signal that prevented it
	failed    atomic.Bool
	headlines headlines
	abandoned bool // work is still under way, and the guardian will finish it
}

// newSession catches signals. Finish with withEngine or exit.
func newSession(opts Options) *session { return newSessionWith(opts, newReporter(opts)) }

func newSessionWith(opts Options, out *report.Reporter) *session {
	return &session{
		opts: opts, signals: child.Catch(), out: out,
		folder: environ.Folder{BaseNames: opts.FileNames, Dir: opts.FileDir, Mode: opts.FileMode, Owner: opts.FileOwner},
		losses: newLosses(opts),
	}
}

// withEngine calls useEngine, and returns the exit status.
func (s *session) withEngine(work func()) int {
	s.useEngine(work)
	return s.exit()
}

// useEngine loads the configuration, calls work, and closes all that work opened.
func (s *session) useEngine(work func()) {
	release := guardian.Hold() // starts it while the configuration loads
	if s.load() {
		work()
		s.close()
	}
	if !s.abandoned {
		release()
	}
}

// exit writes out what is left, and returns the exit status.
func (s *session) exit() int {
	if s.masked != nil {
		s.awaitMasked()
	}
	s.out.Finish()
	if s.abandoned || s.flush() != nil {
		s.out.FlushBriefly()
	}
	if s.logFile != nil {
		s.logFile.FlushBriefly()
	}
	s.signals.Release()
	s.signals.PassOnInterrupt(s.status)
	if s.status.ExitCode() == 0 && s.failed.Load() {
		return ExitError
	}
	return s.status.ExitCode()
}

// flush waits for the reader of stderr, which may be slow, until a signal comes.
func (s *session) flush() *child.Interrupt { return s.signals.Await(background(s.out.Flush)) }

func newReporter(opts Options) *report.Reporter {
	return report.New(os.Stderr, opts.reportOptions(os.Stderr))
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

func errorf(summary, format string, args ...any) hcl.Diagnostics {
	return failure(summary, fmt.Sprintf(format, args...))
}

// report shows diags and returns whether they are free of errors. Once the engine
// is loaded, any goroutine may call it.
func (s *session) report(diags hcl.Diagnostics) bool {
	var src report.Sources
	if s.engine != nil {
		src = s.engine.Sources()
	}
	s.out.Diagnostics(diags, src)
	if diags.HasErrors() {
		s.headlines.add(diags)
		s.failed.Store(true)
	}
	return !diags.HasErrors()
}

// reportEngine is report for the diagnostics of loading and evaluating.
func (s *session) reportEngine(diags hcl.Diagnostics) bool {
	if s.engine != nil {
		diags = hideUnquoted(diags, s.engine.Sources(), s.engine.ResourceTypes())
	}
	return s.report(diags)
}

func (s *session) scrub(text string) string {
	if s.engine == nil {
		return text
	}
	return s.engine.Scrub(text)
}

func (s *session) request() run.Request {
	req := s.opts.Request
	req.Environ = os.Environ()
	req.PrivateDir = s.folder.Path
	req.Builtin = builtinProvider()
	req.Tracker = append(s.opts.trackerOptions(), ephemeral.WithObserver(s.observe))
	req.Provider = append(s.opts.providerOptions(), provider.WithLogger(s.providerLogger()),
		provider.WithNotices(func(text string) { s.out.Notice("%s", s.scrub(text)) }))
	req.Hooks = run.Hooks{
		NotOpened:    s.out.NotOpened,
		Expanded:     s.out.Expanded,
		Start:        s.out.Start,
		Leased:       s.out.Leased,
		End:          s.out.End,
		ProviderLost: s.out.ProviderLost,
	}
	return req
}

func (s *session) observe(_ context.Context, e ephemeral.Event) {
	e.Diagnostics = s.engine.ScrubDiagnostics(e.Diagnostics)
	s.out.Observe(e)
	if s.observer != nil {
		s.observer(e)
	}
}

// load may block on a -var-file that is a pipe. Nothing is open yet, so a
// signal does not wait for it.
func (s *session) load() bool {
	var (
		loaded *run.Engine
		diags  hcl.Diagnostics
	)
	req := s.request()
	if i := s.signals.Await(background(func() { loaded, diags = run.Load(req) })); i != nil {
		s.interrupted(i)
		return false
	}
	s.engine = loaded
	return s.reportEngine(diags)
}

// step runs a call of the engine, cancels it on a signal and reports what it
// returns. Only if step returns true has call ended well, so that the caller may
// go on and read what it stored.
func (s *session) step(ctx context.Context, call func(context.Context) hcl.Diagnostics) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var diags hcl.Diagnostics
	done := background(func() { diags = call(ctx) })
	i := s.signals.Await(done)
	if i != nil {
		cancel()
		s.interrupted(i)
		if !s.awaitCancelled(done, i) {
			return false
		}
	}
	s.out.Opened()
	return s.reportEngine(diags) && i == nil
}

func (s *session) interrupted(i *child.Interrupt) {
	s.status = i.Status()
	s.out.Notice("Interrupted by %s; closing what was opened", i.Name())
}

// awaitCancelled waits for a call that i has cancelled, and returns false if it
// is left to the guardian. After SIGINT, someone is waiting for a prompt.
func (s *session) awaitCancelled(done <-chan struct{}, i *child.Interrupt) bool {
	if i.Signal == syscall.SIGINT && s.awaitCleanUp(within(promptGrace, done)) && !latch.Closed(done) {
		s.abandon("Not waiting any longer")
	}
	return !s.abandoned && s.awaitCleanUp(done)
}

func (s *session) close() {
	if s.masked != nil {
		s.masked.end()
	}
	if s.abandoned {
		return
	}
	if err := s.folder.Remove(); err != nil {
		s.report(failure("Cannot remove the private files", fmt.Sprintf("Remove them yourself: %v.", err)))
	}
	var diags hcl.Diagnostics
	if s.awaitCleanUp(background(func() {
		diags = s.engine.Close(context.Background())
		s.tasks.Wait()
	})) {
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
			if s.status.ExitCode() == 0 {
				s.status = i.Status()
			}
			s.abandon("Interrupted again")
			return false
		case i.CanInsist():
			s.out.Notice("Got %s while closing; interrupt again to stop waiting", i.Name())
		default:
			s.out.Notice("Got %s while closing; closing goes on", i.Name())
		}
	}
}

// abandon leaves the rest of the work to the guardian.
func (s *session) abandon(why string) {
	s.out.Notice("%s; the remaining leases are being closed in the background", why)
	s.out.Abandoning()
	s.abandoned = true
}

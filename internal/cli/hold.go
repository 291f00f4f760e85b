package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/cli/child"
	"github.com/tflease/tflease/internal/cli/detach"
	"github.com/tflease/tflease/internal/cli/report"
)

// Hold opens what opts ask for, keeps it alive until it is told to stop, closes
// it, and returns the exit status. args, if any, are a command to run whenever the
// files have new values.
func Hold(opts Options, args []string) int {
	caller, err := detach.Caller()
	switch {
	case err != nil:
		return Fail(opts, "Cannot detach", err.Error()+".")
	case opts.Detach && caller == nil:
		return startDetached(opts)
	}

	log := os.Stderr
	if caller != nil {
		log = caller.Log
	}
	form := opts.reportOptions(log)
	form.Timestamps, form.Remember = !report.IsJournal(log), true
	h := &holder{job: newJob(newSessionWith(opts, report.New(log, form)), args), caller: caller}
	h.holder = true
	h.signals.Release() // a holder passes no signal on, so it needs no witness
	if len(args) > 0 {
		if _, ok := h.findCommand(args); !ok {
			return h.exit()
		}
	} else if !h.report(opts.checkFileFlags(nil)) {
		return h.exit()
	}
	if opts.For > 0 {
		defer time.AfterFunc(opts.For, func() { h.stopHolding("the time of -for is up") }).Stop()
	}
	return h.carryOut(h.hold)
}

// startDetached runs this command line again in the background, and returns when
// that holder is ready or has ended.
func startDetached(opts Options) int {
	s := newSession(opts)
	process, err := detach.Start(os.Stderr)
	if err != nil {
		s.report(failure("Cannot detach", err.Error()+"."))
		return s.exit()
	}
	for i := s.signals.Await(process.Settled); i != nil; i = s.signals.Await(process.Settled) {
		s.status = i.Status() // The holder ends, even if it has just become ready.
		process.Signal(i.Signal)
	}
	switch ready, status := process.Result(); {
	case status > 0:
		s.status = child.Status{Code: status} // it has said why
	case !ready && s.status.ExitCode() == 0:
		s.report(failure("Holder ended", "It ended before it was ready."))
	}
	return s.exit()
}

// A holder gives a job's values to services through files, and to exec.
type holder struct {
	*job
	caller *detach.Parent // nil in the foreground
}

// stopHolding ends a holder's job, from any goroutine.
func (j *job) stopHolding(why string) {
	if j.life.Err() == nil {
		j.out.Info("Closing the leases, because " + why)
		j.end()
	}
}

// hold returns when the leases are to be closed.
func (h *holder) hold() {
	first := h.awaitUpdate(h.life)
	if first == nil {
		return
	}
	// Like a run, a holder fails at once if it cannot write its files at all.
	if _, _, diags := h.write(first); !h.report(diags) {
		return
	}
	following := background(h.passOnUpdates)
	go func() {
		select {
		case <-h.losses.done:
			h.stopHolding("one was lost, and -on-lost=stop is set")
		case <-h.life.Done():
		}
	}()
	// A signal is the usual way to stop a service, so it is no failure.
	if i := h.signals.Await(h.life.Done()); i != nil {
		h.stopHolding("of " + i.Name())
	}
	h.awaitCleanUp(following)
}

func (h *holder) passOnUpdates() {
	announced := false
	for u := h.awaitUpdate(h.life); u != nil; u = h.awaitUpdate(h.life) {
		args, env, diags := h.write(u)
		if !diags.HasErrors() && len(h.command) > 0 {
			diags = h.reload(args, env)
		}
		switch {
		case h.life.Err() != nil:
			return
		case diags.HasErrors():
			h.undelivered(u, diags)
		default:
			if u.version > 0 {
				h.out.Info("The new values are in use")
			}
			h.delivered(u)
		}
		if !announced {
			announced = true
			h.tasks.Go(h.announce)
		}
	}
}

// announce says that the holder is ready, and lets the caller of -detach go.
func (h *holder) announce() {
	h.out.Info(fmt.Sprintf("Holding the leases, as process %d", os.Getpid()))
	if h.caller != nil {
		h.out.Flush()
		h.detached.Store(true)
		if h.caller.Leave() != nil {
			h.stopHolding("the command that started this holder has gone")
		}
	}
	debug.FreeOSMemory() // what the opening needed would stay for minutes
}

// reload runs the holder's command to its end.
func (h *holder) reload(args, env []string) hcl.Diagnostics {
	cmd := exec.Command(h.command[0], args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, os.Stdout, os.Stderr
	var output firstLines
	switch {
	case h.caller != nil: // There is nowhere to write.
		cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, leftoverGrace
	case h.masked != nil:
		if h.masked.stdout != nil {
			cmd.Stdout = h.masked.stdout
		}
		if h.masked.stderr != nil {
			cmd.Stderr = h.masked.stderr
		}
	}
	ctx, cancel := context.WithTimeoutCause(h.life, h.opts.CallTimeout, errors.New("it took longer than -call-timeout"))
	defer cancel()
	err := h.runToEnd(ctx, cmd)
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	detail := fmt.Sprintf("%s: %v.", h.command[0], err)
	if ctx.Err() == nil { // else it may still be writing
		detail += "\n\n" + h.scrub(output.String())
	}
	return failure("The command failed", strings.TrimSpace(detail))
}

// firstLines keeps the start of what is written to it.
type firstLines struct {
	text []byte
	cut  bool
}

func (f *firstLines) Write(p []byte) (int, error) {
	const limit = 16 << 10
	n := min(len(p), limit-len(f.text))
	f.text, f.cut = append(f.text, p[:n]...), f.cut || n < len(p)
	return len(p), nil
}

// String leaves out a line that was cut, which might end in part of a secret.
func (f *firstLines) String() string {
	text := string(f.text)
	if f.cut {
		return text[:strings.LastIndexByte(text, '\n')+1] + "..."
	}
	return text
}

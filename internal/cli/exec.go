package cli

import (
	"os"
	"os/exec"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/cli/child"
	"github.com/tflease/tflease/internal/cli/control"
	"github.com/tflease/tflease/internal/cli/environ"
	"github.com/tflease/tflease/internal/core/latch"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/proc"
)

// Exec runs the command args with a holder's current values, and returns the exit status.
func Exec(opts Options, args []string) int {
	s := newSession(opts)
	if program, ok := s.findCommand(args); ok {
		release := guardian.Hold() // starts it while the holder answers
		s.borrow(program)
		release()
	}
	if s.masked != nil {
		s.masked.end()
	}
	return s.exit()
}

// borrow keeps its call open while the command runs, which keeps the leases open.
func (s *session) borrow(program child.Command) {
	var (
		call  *control.Call
		reply control.Reply
		diags hcl.Diagnostics
	)
	// The holder may still be opening its leases.
	if i := s.signals.Await(background(func() {
		call, reply, diags = ask(s.opts, control.Request{Op: control.Exec, Mask: s.opts.Mask})
	})); i != nil {
		s.status = i.Status()
		return
	}
	if call != nil {
		defer call.Close()
	}
	if !s.report(diags) || s.opts.Mask && !s.startMasking() {
		return
	}
	s.maskSecrets(reply)
	inherited := environ.Without(os.Environ(), slices.Concat(s.opts.Unset, reply.Unset))
	s.opts.KillAfter = reply.KillAfter
	process := s.start(program, append(inherited, toStrings(reply.Set)...), func(cmd *exec.Cmd) (marker string, release func(), err error) {
		marker, release, err = s.guard(cmd)
		if err == nil {
			call.Running(proc.Job{Root: proc.Identify(cmd.Process.Pid), Marker: marker})
		}
		return marker, release, err
	})
	if process == nil {
		return
	}

	ended := make(chan struct{})
	listening := background(func() {
		for news, err := call.Next(); err == nil; news, err = call.Next() {
			s.maskSecrets(news)
			s.report(diagnostics(news.Problems))
		}
		if !latch.Closed(ended) {
			s.report(failure("The holder has ended", "The command goes on, but its leases do not."))
		}
	})
	s.wait(process, child.Control{})
	close(ended)
	call.Running(proc.Job{})
	call.Close()
	<-listening
}

func (s *session) maskSecrets(reply control.Reply) {
	if s.masked != nil {
		s.masked.masker.Set(toStrings(reply.Secrets))
	}
}

func toStrings(list [][]byte) []string {
	texts := make([]string, len(list))
	for i, b := range list {
		texts[i] = string(b)
	}
	return texts
}

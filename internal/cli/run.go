package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tflease/tflease/internal/cli/child"
	"github.com/tflease/tflease/internal/cli/environ"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/lang/engine"
)

// ballast is the size of an allocation that is never touched, and so takes no
// memory. The collector counts it, and lets as much more garbage gather between
// cycles. Unlike a higher GOGC, that does not multiply a large heap.
const ballast = 16 << 20

// Run opens what opts ask for, runs the command args with the values, closes
// everything, and returns the exit status.
func Run(opts Options, args []string) int {
	defer runtime.KeepAlive(make([]byte, ballast))
	var command child.Command
	find := func(s *session) bool {
		var err error
		if command, err = child.Find(args); err != nil {
			s.notStarted(err)
		}
		return err == nil
	}
	return invoke(opts, find, func(s *session) { s.run(command) })
}

func (s *session) run(command child.Command) {
	var values []engine.Value
	if !s.step(func(ctx context.Context) (diags hcl.Diagnostics) {
		values, diags = s.engine.Open(ctx)
		return diags
	}) {
		return
	}

	var folder environ.Folder
	defer func() {
		if err := folder.Remove(); err != nil {
			s.report(failure("Cannot remove the private files", fmt.Sprintf("Remove them yourself: %v.", err)))
		}
	}()
	env, diags := environ.Build(os.Environ(), values, &folder)
	if !s.report(diags) {
		return
	}

	// Our lines come before the command's.
	if i := s.flush(); i != nil {
		s.interrupted(i)
		return
	}
	ctl := child.Control{KillAfter: s.opts.KillAfter, Suspending: s.out.Suspending}
	if s.opts.StopOnLost {
		ctl.Terminate = s.lost
		ctl.Terminating = func() {
			s.out.Notice("Stopping the command because a lease was lost")
			s.out.FlushBriefly() // The reason comes before the command's last words.
		}
	}
	select {
	case <-ctl.Terminate:
		s.report(failure("Command not started", "A lease was lost before the command could start, and -on-lost=stop is set."))
		return
	default:
	}
	proc, err := s.signals.Start(command, child.Launch{Env: env, Guard: func(cmd *exec.Cmd) (string, func(), error) {
		return guardian.StartCommand(cmd, s.opts.KillAfter)
	}})
	if err != nil {
		s.notStarted(err)
		return
	}
	s.out.Running(true)
	s.status, err = proc.Wait(ctl)
	s.out.Running(false)
	if err != nil {
		s.report(failure("Cannot wait for the command", err.Error()))
	}
}

// notStarted reports an error of child.Find or Signals.Start.
func (s *session) notStarted(err error) {
	if i, ok := errors.AsType[*child.Interrupt](err); ok {
		s.interrupted(i)
		return
	}
	if errors.Is(err, syscall.E2BIG) {
		s.report(failure("Environment too large",
			"Together, the command's arguments and environment are more than the system allows. Pass large values with -file NAME=EXPR."))
		return
	}
	summary, detail := "Cannot run the command", err.Error()+"."
	if e, ok := errors.AsType[*child.Error](err); ok {
		if s.status = e.Status(); e.NotFound() {
			summary, detail = "Command not found", explainNotFound(e)
		}
	}
	s.report(failure(summary, detail))
}

// explainNotFound knows the habits that people bring from env(1) and ssh(1).
func explainNotFound(e *child.Error) string {
	if name, _, ok := strings.Cut(e.Name, "="); ok && hclsyntax.ValidIdentifier(name) {
		// The value may be a secret.
		return fmt.Sprintf("%s=... stands where the command should. To set a variable, write -env %[1]s=EXPR before the --.", name)
	}
	if strings.Contains(e.Name, " ") && errors.Is(e, exec.ErrNotFound) {
		return e.Error() + ". No shell reads the command: give each argument separately, or use sh -c."
	}
	return e.Error() + "."
}

// Validate checks the configuration against the providers' schemas and returns
// the exit status.
func Validate(opts Options) int {
	return invoke(opts, nil, func(s *session) {
		if s.step(s.engine.Validate) {
			s.out.Info("The configuration is valid")
		}
	})
}

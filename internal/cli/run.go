package cli

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tflease/tflease/internal/cli/child"
	"github.com/tflease/tflease/internal/lang/engine"
)

// Run opens what opts ask for, runs the command args with the values, closes
// everything, and returns the exit status.
func Run(opts Options, args []string) int {
	s := newSession(opts)
	command, ok := s.findCommand(args)
	if !ok {
		return s.exit()
	}
	return s.withEngine(func() {
		var values []engine.Value
		if s.step(func(ctx context.Context) (diags hcl.Diagnostics) {
			values, diags = s.engine.Open(ctx)
			return diags
		}) {
			(&job{session: s, command: command, args: args[1:]}).run(values)
		}
	})
}

// findCommand checks the command and its arguments before anything is opened.
func (s *session) findCommand(args []string) (child.Command, bool) {
	command, err := child.Find(args)
	if err != nil {
		s.notStarted(err)
		return command, false
	}
	return command, s.report(s.opts.checkFileFlags(args[1:]))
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

// explainNotFound adds advice for a command that was written as for env(1) or
// ssh(1).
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
	s := newSession(opts)
	return s.withEngine(func() {
		if s.step(s.engine.Validate) {
			s.out.Info("The configuration is valid")
		}
	})
}

// noteSurvivors names the processes of a stopped command that could not be ended.
func (s *session) noteSurvivors(pids []int) {
	if len(pids) > 0 {
		s.out.Notice("Could not end these processes of the command, which may be another user's: %v", pids)
	}
}

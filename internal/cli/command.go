package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tflease/tflease/internal/cli/child"
	"github.com/tflease/tflease/internal/cli/environ"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/run"
)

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
		s.status = e.Status()
		if e.NotFound() {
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

// encode turns values into text.
func encode(values []run.Value) (environ.Settings, hcl.Diagnostics) {
	converted := make([]environ.Value, len(values))
	for i, v := range values {
		converted[i] = environ.Value(v)
	}
	return environ.Encode(converted)
}

// checkSpreads warns of an -env-from that was given one level too much of a secret.
func checkSpreads(values []run.Value) (diags hcl.Diagnostics) {
	for _, v := range values {
		ty := v.Value.Type()
		hasObject := func(name string) bool { return ty.HasAttribute(name) && ty.AttributeType(name).IsObjectType() }
		if v.Spread && ty.IsObjectType() && len(ty.AttributeTypes()) == 2 && hasObject("data") && hasObject("metadata") {
			diags = append(diags, &hcl.Diagnostic{
				Severity: hcl.DiagWarning, Subject: &v.Range, Summary: "-env-from sets only data and metadata",
				Detail: "This is the whole answer of a KV version 2 engine. To get the secret's own keys, add .data to the expression.",
			})
		}
	}
	return diags
}

// withheld returns globs of the inherited variables that a command does not get.
// A variable that Terraform never sees is there for tflease, as a secret ID is.
func (s *session) withheld() []string {
	globs := slices.Clone(s.opts.Unset)
	for _, name := range s.engine.OwnVariables() {
		globs = append(globs, "TF_VAR_"+name)
	}
	return globs
}

// invocation returns a command's arguments and environment, given its files' paths.
func (s *session) invocation(args []string, settings environ.Settings, paths map[string]string) (_, env []string, diags hcl.Diagnostics) {
	if s.opts.FileArgs {
		args, diags = s.opts.withPaths(args, paths)
	}
	return args, settings.Environment(environ.Without(os.Environ(), s.withheld()), paths), diags
}

// guard is the [child.Guard] that leaves a command to the guardian.
func (s *session) guard(cmd *exec.Cmd) (marker string, release func(), err error) {
	return guardian.StartCommand(cmd, s.opts.KillAfter)
}

// start starts a command that has this process's streams and gets its signals. It
// returns nil after it has reported why it could not.
func (s *session) start(command child.Command, env []string, guard child.Guard) *child.Process {
	launch := child.Launch{Env: env, Handles: s.opts.ReplaceSignal, Guard: guard}
	if s.masked != nil {
		launch.Stdout, launch.Stderr = s.masked.stdout, s.masked.stderr
	}
	process, err := s.signals.Start(command, launch)
	if err != nil {
		s.notStarted(err)
	}
	return process
}

// wait sets s.status to that of a command from start, and returns false if it could not.
func (s *session) wait(process *child.Process, ctl child.Control) bool {
	ctl.KillAfter, ctl.Suspending = s.opts.KillAfter, s.out.FlushBriefly
	s.out.Running(true)
	status, err := process.Wait(ctl)
	s.out.Running(false)
	s.status = status
	s.noteSurvivors(process.Survivors())
	return err == nil || s.report(failure("Cannot wait for the command", err.Error()))
}

// runToEnd runs a command that gets none of this process's signals, and returns
// as cmd.Wait does. If ctx ends, it stops the command and returns the cause.
func (s *session) runToEnd(ctx context.Context, cmd *exec.Cmd) error {
	marker, release, err := s.guard(cmd)
	if err != nil {
		return err
	}
	defer release()
	processes := proc.Job{Root: proc.Identify(cmd.Process.Pid), Marker: marker}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		s.noteSurvivors(processes.End(s.opts.KillAfter))
		return context.Cause(ctx)
	}
}

// noteSurvivors names the processes of a stopped command that could not be ended.
func (s *session) noteSurvivors(pids []int) {
	if len(pids) > 0 {
		s.out.Notice("Could not end these processes of the command, which may be another user's: %v", pids)
	}
}

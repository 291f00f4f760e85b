package cli

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/cli/check"
	"github.com/tflease/tflease/internal/cli/child"
	"github.com/tflease/tflease/internal/run"
)

// exitFault is the exit status of a check that found a fault.
const exitFault = 1

// Check finds out whether the lease of the block at addr really renews and dies,
// and returns the exit status. args are the command that tests it, if any.
func Check(opts Options, addr string, args []string) int {
	opts.Request.Probe = addr
	s := newSession(opts)
	o := check.Options{
		Seed: opts.Seed, RenewTimeout: opts.RenewTimeout, CloseTimeout: opts.CloseTimeout, Out: os.Stdout, JSON: opts.JSON,
	}
	if o.Seed == 0 {
		o.Seed = 1 + rand.Uint64N(1e9) // short enough to type
	}
	if len(args) > 0 {
		if _, ok := s.findCommand(args); !ok {
			return s.exit()
		}
		o.Command = func(ctx context.Context, values []run.Value) (int, error) { return s.runOnce(ctx, args, values) }
	}
	return s.withEngine(func() {
		var faults int
		if s.prepareFiles() && s.step(context.Background(), func(ctx context.Context) (diags hcl.Diagnostics) {
			faults, diags = check.Run(ctx, s.engine, o)
			return diags
		}) && faults > 0 {
			s.status = child.Status{Code: exitFault}
		}
	})
}

// runOnce runs a command with values and no input, and returns its exit status.
// Its output goes to stderr, because stdout has the report.
func (s *session) runOnce(ctx context.Context, args []string, values []run.Value) (int, error) {
	unusable := errors.New("the values cannot be given to the command")
	settings, diags := encode(values)
	if !s.report(diags) {
		return 0, unusable
	}
	paths, diags := s.writeFiles(settings)
	if !s.report(diags) {
		return 0, unusable
	}
	rest, env, diags := s.invocation(args[1:], settings, paths)
	if !s.report(diags) {
		return 0, unusable
	}
	cmd := exec.Command(args[0], rest...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, os.Stderr, os.Stderr
	err := s.runToEnd(ctx, cmd)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode(), nil
	}
	return 0, err
}

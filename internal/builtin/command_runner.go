package builtin

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

const (
	// maxStdout bounds what a program may print for us to use.
	maxStdout = 1 << 20
	// finalStatus is the exit status of a program that must not be tried again.
	finalStatus = 100
	// cleanUpTime is how long a program that overruns has between SIGTERM and SIGKILL.
	cleanUpTime = 2 * time.Second
	// drainTimeout bounds the wait for the end of a program's output after it
	// has exited, for when it has left a child that holds the pipes.
	drainTimeout = time.Second
)

// handshakeVariables would make a program believe that it is a plugin.
// PLUGIN_UNIX_SOCKET_DIR stays, since tflease finds a provider's descendants by it.
var handshakeVariables = []string{wire.CookieKey, "PLUGIN_CLIENT_CERT", "PLUGIN_PROTOCOL_VERSIONS", "PLUGIN_MIN_PORT", "PLUGIN_MAX_PORT"}

// A runner runs the programs of one tflease_command.
type runner struct {
	Env     map[string]*string // nil removes the variable
	Dir     string
	Timeout time.Duration
}

// An invocation is one run of a program.
type invocation struct {
	args       []string
	inherited  []string // the environment, before the runner's changes
	stdin      []byte
	keepStdout bool
	secrets    []string          // besides those in the environment, stdin and stdout
	show       func(line string) // if set, gets the stderr of a program that is slow
}

// A programError is a program's failure, in whole sentences that hold no secret.
type programError struct {
	text  string
	final bool
}

func (e *programError) diagnostics(summary string) diagnostics {
	diags := errorf(summary, "%s", e.text)
	if e.final {
		return diags.final()
	}
	return diags
}

// find checks that the program of args, if there is one, could be started.
func (r runner) find(args []string) error {
	if len(args) == 0 {
		return nil
	}
	program := args[0]
	if !filepath.IsAbs(program) && filepath.Base(program) != program {
		absolute, err := filepath.Abs(filepath.Join(r.Dir, program))
		if err != nil {
			return err
		}
		program = absolute
	}
	_, err := exec.LookPath(program)
	if e, ok := errors.AsType[*exec.Error](err); ok && strings.Contains(args[0], " ") {
		// What follows the space may be a secret.
		first, _, _ := strings.Cut(args[0], " ")
		return fmt.Errorf("no program is called %q: no shell reads the list, so give each argument as an element of its own", first+" ...")
	} else if ok {
		return fmt.Errorf("%q cannot be run: %w", args[0], e.Err)
	}
	return err
}

// run runs a program to its end. If it outlasts the timeout or ctx, or prints
// too much, it is stopped with its descendants. Those of a program that exits by
// itself live on, as a tunnel's must, until the provider is stopped.
//
// It returns stdout if the exit status was 0, also beside the error that the
// program had to be stopped. Of the arguments an error names only the program,
// since the others may be secret.
func (r runner) run(ctx context.Context, in invocation) ([]byte, *programError) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)

	stdout, stderr := &capture{limit: maxStdout}, &capture{limit: keptStderr}
	if in.keepStdout {
		stdout.overflow = func() { abort(errors.New("it printed more than 1 MiB")) }
	}
	program, marker := in.args[0], "TFLEASE_COMMAND_"+rand.Text()+"=1"
	cmd := exec.CommandContext(ctx, program, in.args[1:]...)
	cmd.Dir, cmd.Stdin, cmd.WaitDelay = r.Dir, bytes.NewReader(in.stdin), drainTimeout
	cmd.Env = append(r.environment(in.inherited), marker)
	stopped := false
	cmd.Cancel = func() error {
		stopped = true
		proc.Job{Root: proc.Identify(cmd.Process.Pid), Marker: marker}.End(cleanUpTime)
		return os.ErrProcessDone // Wait then reports how the program ended.
	}
	scrub := func(text string) string {
		var printed []byte
		if in.keepStdout {
			printed, _ = stdout.contents()
		}
		return r.secrets(in, printed).Scrub(text)
	}

	drained, err := start(cmd, stdout, stderr)
	if err != nil {
		return nil, &programError{text: fmt.Sprintf("%s could not be started: %v.", program, err)}
	}
	// Counted from before the start, the timeout could pass for a failure to start.
	overrun := time.AfterFunc(r.Timeout, func() { abort(fmt.Errorf("it did not end within %s", r.Timeout)) })
	defer overrun.Stop()
	stopShowing := showIfSlow(stderr, scrub, in.show)
	_ = cmd.Wait() // ProcessState says all that matters.
	stopShowing()
	select {
	case <-drained:
	case <-time.After(drainTimeout):
	}

	printed, dropped := stdout.contents()
	overflowed, succeeded := in.keepStdout && dropped > 0, cmd.ProcessState != nil && cmd.ProcessState.Success()
	if !in.keepStdout || overflowed || !succeeded {
		printed = nil
	}
	failure := new(programError)
	switch {
	case overflowed:
		failure.text = fmt.Sprintf("%s printed more than 1 MiB, which is the limit.", program)
	case stopped:
		failure.text = fmt.Sprintf("%s was stopped with its children: %v.", program, context.Cause(ctx))
	case succeeded:
		return printed, nil
	default:
		failure.text = fmt.Sprintf("%s ended with %v.", program, cmd.ProcessState)
		failure.final = cmd.ProcessState.ExitCode() == finalStatus
	}
	if tail := lastLines(stderr, scrub); tail != "" {
		// Indented, its last line cannot pass for the mark of a final failure.
		failure.text += " The end of its stderr:\n\n  " + strings.ReplaceAll(tail, "\n", "\n  ")
	}
	return printed, failure
}

func (r runner) environment(inherited []string) []string {
	env := slices.DeleteFunc(slices.Clone(inherited), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, overridden := r.Env[name]
		return overridden || slices.Contains(handshakeVariables, name)
	})
	if dir, err := filepath.Abs(r.Dir); r.Dir != "" && err == nil {
		env = append(env, "PWD="+dir)
	}
	for name, value := range r.Env {
		if value != nil {
			env = append(env, name+"="+*value)
		}
	}
	return env
}

// start starts cmd with its output copied to stdout and stderr, and returns a
// channel that is closed when both have ended. Unlike os/exec, it goes on reading
// for as long as a descendant holds a pipe, which a SIGPIPE would otherwise kill.
func start(cmd *exec.Cmd, stdout, stderr io.Writer) (drained <-chan struct{}, err error) {
	var readers sync.WaitGroup
	for field, into := range map[*io.Writer]io.Writer{&cmd.Stdout: stdout, &cmd.Stderr: stderr} {
		read, write, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		defer write.Close() //nolint:errcheck // The child has its own copy.
		*field = write
		readers.Go(func() {
			_, _ = io.Copy(into, read) // A capture never fails, and a pipe only ends.
			_ = read.Close()
		})
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		readers.Wait()
	}()
	return done, cmd.Start()
}

// A capture keeps the last limit bytes that are written to it.
type capture struct {
	limit    int
	overflow func() // if set, is called whenever bytes are dropped

	mu      sync.Mutex
	kept    []byte
	dropped int
}

func (c *capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kept = append(c.kept, p...)
	if excess := len(c.kept) - c.limit; excess > 0 {
		c.kept, c.dropped = c.kept[excess:], c.dropped+excess
		if c.overflow != nil {
			c.overflow()
		}
	}
	return len(p), nil
}

func (c *capture) contents() (kept []byte, dropped int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return bytes.Clone(c.kept), c.dropped
}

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
	"github.com/tflease/tflease/internal/leaf/redact"
)

const (
	// maxStdout bounds what a program may print for us to use.
	maxStdout = 1 << 20
	// keptStderr is how much of the end of stderr is searched for secrets, and
	// shownStderr how much of that an error shows.
	keptStderr, shownStderr = 64 << 10, 1 << 10
	// drainTimeout bounds the wait for the end of a program's output after it
	// has exited, for when it has left a child that holds the pipes.
	drainTimeout = time.Second
)

// handshakeVariables would make a program believe that it is a plugin.
// PLUGIN_UNIX_SOCKET_DIR stays, since tflease finds a provider's descendants by it.
var handshakeVariables = []string{"TF_PLUGIN_MAGIC_COOKIE", "PLUGIN_CLIENT_CERT", "PLUGIN_PROTOCOL_VERSIONS", "PLUGIN_MIN_PORT", "PLUGIN_MAX_PORT"}

// A runner runs the programs of one tflease_command.
type runner struct {
	Env     map[string]*string // nil removes the variable
	Dir     string
	Timeout time.Duration
}

// stdoutUse says whether the caller wants what a program prints.
type stdoutUse bool

const (
	keepStdout   stdoutUse = true
	ignoreStdout stdoutUse = false
)

// find checks that the program of args, if there is one, could be started.
func (r runner) find(args []string) error {
	if len(args) == 0 {
		return nil
	}
	program := args[0]
	if !filepath.IsAbs(program) && filepath.Base(program) != program {
		var err error
		if program, err = filepath.Abs(filepath.Join(r.Dir, program)); err != nil {
			return err
		}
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
// too much, it is killed with its descendants. Those of a program that exits by
// itself live on, as a tunnel's must, until the provider is stopped.
//
// An error is whole sentences, with the end of stderr. Of args it names only the
// program, since the others may be secret. It hides the given secrets, and those
// in the variables, stdin and stdout.
func (r runner) run(ctx context.Context, args []string, stdin []byte, use stdoutUse, secrets []string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, r.Timeout, fmt.Errorf("it did not end within %s", r.Timeout))
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)

	stdout, stderr := &capture{limit: maxStdout}, &capture{limit: keptStderr}
	if use == keepStdout {
		stdout.overflow = func() { abort(errors.New("it printed more than 1 MiB")) }
	}
	marker := "TFLEASE_COMMAND_" + rand.Text() + "=1"
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Stdin, cmd.WaitDelay = r.Dir, bytes.NewReader(stdin), drainTimeout
	cmd.Env = append(r.environment(cmd.Environ()), marker)
	killed := false
	cmd.Cancel = func() error {
		killed = true
		proc.Job{Root: proc.Identify(cmd.Process.Pid), Marker: marker}.End(0)
		return os.ErrProcessDone // Wait then reports how the program ended.
	}

	drained, err := start(cmd, stdout, stderr)
	if err != nil {
		return nil, sentences(fmt.Sprintf("%s could not be started: %v.", args[0], err))
	}
	_ = cmd.Wait() // ProcessState says all that matters.
	select {
	case <-drained:
	case <-time.After(drainTimeout):
	}

	printed, overflowed := stdout.contents()
	if use == ignoreStdout {
		printed, overflowed = nil, false
	}
	var failure string
	switch succeeded := cmd.ProcessState != nil && cmd.ProcessState.Success(); {
	case overflowed:
		failure = fmt.Sprintf("%s printed more than 1 MiB, which is the limit.", args[0])
	case succeeded:
		return printed, nil
	case killed:
		failure = fmt.Sprintf("%s was killed with its children: %v.", args[0], context.Cause(ctx))
	default:
		failure = fmt.Sprintf("%s ended with %v.", args[0], cmd.ProcessState)
	}
	var hidden redact.Secrets
	hidden.AddText(slices.Concat(secrets, secretsIn(stdin), secretsIn(printed))...)
	for _, value := range r.Env {
		hidden.AddText(valueOr(value, ""))
	}
	if tail := lastLines(stderr, &hidden); tail != "" {
		failure += " The end of its stderr:\n\n" + tail
	}
	return nil, sentences(failure)
}

// sentences is an error whose text is ready to be a diagnostic's detail.
type sentences string

func (s sentences) Error() string { return string(s) }

func (r runner) environment(inherited []string) []string {
	env := slices.DeleteFunc(inherited, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, overridden := r.Env[name]
		return overridden || slices.Contains(handshakeVariables, name)
	})
	for name, value := range r.Env {
		if value != nil {
			env = append(env, name+"="+*value)
		}
	}
	return env
}

// secretsIn returns text itself, and its strings if it is JSON.
func secretsIn(text []byte) []string {
	return append(stringsIn(decodeJSON(text)), string(bytes.TrimSpace(text)))
}

// lastLines cuts only between lines, since half a secret would not be recognised,
// here or by the host, which knows more of them. A last line that is too long
// is cut between words.
func lastLines(stderr *capture, secrets *redact.Secrets) string {
	kept, overflowed := stderr.contents()
	if overflowed {
		_, kept, _ = bytes.Cut(kept, []byte("\n"))
	}
	text := strings.TrimSpace(secrets.Scrub(string(kept)))
	if len(text) <= shownStderr {
		return text
	}
	text = text[len(text)-shownStderr:]
	if _, lines, ok := strings.Cut(text, "\n"); ok {
		return "...\n" + lines
	}
	_, words, _ := strings.Cut(text, " ")
	return "... " + words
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

	mu         sync.Mutex
	kept       []byte
	overflowed bool
}

func (c *capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kept = append(c.kept, p...)
	if excess := len(c.kept) - c.limit; excess > 0 {
		c.kept, c.overflowed = c.kept[excess:], true
		if c.overflow != nil {
			c.overflow()
		}
	}
	return len(p), nil
}

func (c *capture) contents() (kept []byte, overflowed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return bytes.Clone(c.kept), c.overflowed
}

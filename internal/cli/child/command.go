package child

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"github.com/tflease/tflease/internal/host/proc"
)

// Command is a program that has been found, with its arguments.
type Command struct {
	path string
	args []string
}

// Error says why a command cannot be run.
type Error struct {
	Name string
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%q: %v", e.Name, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// NotFound reports whether the command, or its interpreter, does not exist.
func (e *Error) NotFound() bool {
	return errors.Is(e.Err, exec.ErrNotFound) || errors.Is(e.Err, fs.ErrNotExist)
}

// Status returns a shell's status for the error: 127 for a command that does
// not exist, and 126 for one that cannot be run.
func (e *Error) Status() Status {
	if e.NotFound() {
		return Status{Code: 127}
	}
	return Status{Code: 126}
}

// Find looks for the program args[0] as a shell would. An error is an *Error.
func Find(args []string) (Command, error) {
	name := args[0]
	path, err := exec.LookPath(name)
	switch {
	case errors.Is(err, exec.ErrDot) && runtime.GOOS != "windows":
		err = nil // the user has put a relative directory in PATH
	case errors.Is(err, exec.ErrNotFound) && existsInPath(name):
		err = fs.ErrPermission
	}
	if err == nil {
		err = checkInterpreter(path)
	}
	if err != nil {
		return Command{}, &Error{Name: name, Err: cause(err)}
	}
	return Command{path: path, args: args}, nil
}

// WithArgs returns the same program with other arguments after its name.
func (c Command) WithArgs(args []string) Command {
	return Command{path: c.path, args: slices.Concat(c.args[:1], args)}
}

// Launch says how to start a command.
type Launch struct {
	Env []string
	// Stdout and Stderr are this process's own if nil.
	Stdout, Stderr *os.File
	// Handles, if set, is a signal that the command expects from Control.Send.
	Handles syscall.Signal
	Guard   Guard
}

// A Guard starts cmd so that it is ended if this process dies before release is
// called. marker is the entry that it added to cmd's environment, if any.
type Guard func(cmd *exec.Cmd) (marker string, release func(), err error)

// started is a command that is running under guard.
type started struct {
	process *os.Process
	job     proc.Job
	release func()
}

func (c Command) start(l Launch) (started, error) {
	cmd := &exec.Cmd{
		Path: c.path, Args: c.args, Env: l.Env,
		Stdin: os.Stdin, Stdout: cmp.Or(l.Stdout, os.Stdout), Stderr: cmp.Or(l.Stderr, os.Stderr),
	}
	marker, release, err := l.Guard(cmd)
	if err != nil {
		return started{}, c.blame(err)
	}
	return started{cmd.Process, proc.Job{Root: proc.Identify(cmd.Process.Pid), Marker: marker}, release}, nil
}

// blame makes an *Error of a failure to start, unless it was the guardian's.
func (c Command) blame(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok && e.Path == c.path {
		return &Error{Name: c.args[0], Err: e.Err}
	}
	return err
}

// cause strips the wrappers that only repeat the command's name.
func cause(err error) error {
	if e, ok := errors.AsType[*exec.Error](err); ok {
		err = e.Err
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return err
}

func existsInPath(name string) bool {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			return true
		}
	}
	return false
}

// checkInterpreter finds a bad "#!" line before any lease is opened for it.
func checkInterpreter(path string) error {
	line, isScript := bytes.CutPrefix(head(path), []byte("#!"))
	if !isScript || runtime.GOOS == "windows" {
		return nil
	}
	line, _, whole := bytes.Cut(line, []byte("\n"))
	// A carriage return is part of the name, to the kernel.
	words := bytes.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
	if !whole || len(words) == 0 {
		return nil
	}
	interpreter := string(words[0])
	if !filepath.IsAbs(interpreter) {
		interpreter = "./" + interpreter // the kernel does not search PATH
	}
	if _, err := exec.LookPath(interpreter); err != nil {
		return fmt.Errorf("bad interpreter %q: %w", words[0], cause(err))
	}
	return nil
}

// head returns the start of a regular file, or nil if it cannot be read.
func head(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	b, _ := io.ReadAll(io.LimitReader(f, 256))
	return b
}

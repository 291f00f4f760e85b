package child

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/tflease/tflease/internal/host/guardian"
)

// orphanGrace is how long the leases stay open for a command that was told to
// terminate because this process died.
const orphanGrace = time.Second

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

// start has the guardian terminate the command if this process dies before it
// calls release.
func (c Command) start(env []string) (proc *os.Process, release func(), err error) {
	cmd := &exec.Cmd{Path: c.path, Args: c.args, Env: env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	_, release, err = guardian.StartCommand(cmd, orphanGrace)
	return cmd.Process, release, c.blame(err)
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

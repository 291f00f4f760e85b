// Package detach runs this program again in the background, in a session of its
// own. The child's log reaches the parent until the child is ready. From then on
// the child has none of the caller's streams, so nobody waits for it.
package detach

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
)

const (
	// childEnv tells a process that it is the child.
	childEnv = "TFLEASE_DETACHED"
	// readyMark ends the log, which has no control characters of its own.
	readyMark = 0
)

// Child is the process in the background.
type Child struct {
	// Settled is closed when the child is ready or has ended.
	Settled <-chan struct{}

	cmd   *exec.Cmd
	ready bool
}

// Start starts the child with this process's arguments, and copies its log to w.
func Start(w io.Writer) (*Child, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// It has stdin at first, for a -var-file that names it.
	cmd := &exec.Cmd{Path: path, Args: os.Args, Env: append(os.Environ(), childEnv+"=1"), Stdin: os.Stdin}
	if err := ownSession(cmd); err != nil {
		return nil, err
	}
	log, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	settled := make(chan struct{})
	c := &Child{Settled: settled, cmd: cmd}
	go func() {
		defer close(settled)
		c.ready = copyLog(w, log)
		if !c.ready {
			_ = cmd.Wait() // Result has the status.
		}
	}()
	return c, nil
}

// copyLog reports whether the log ended with readyMark.
func copyLog(w io.Writer, log io.Reader) bool {
	for r := bufio.NewReader(log); ; {
		line, err := r.ReadSlice('\n')
		text, _, ready := bytes.Cut(line, []byte{readyMark})
		_, _ = w.Write(text) // The child goes on, whether or not anyone reads.
		if ready || err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return ready
		}
	}
}

// Signal passes a signal on, unless the child has ended.
func (c *Child) Signal(sig os.Signal) { _ = c.cmd.Process.Signal(sig) }

// Result says, once the child has settled, whether it is ready, and otherwise
// gives its exit status, which is -1 if a signal ended it.
func (c *Child) Result() (ready bool, status int) { return c.ready, c.cmd.ProcessState.ExitCode() }

// Parent is the child's hold on the process that started it.
type Parent struct {
	// Log reaches the parent until Leave.
	Log *os.File

	inherited []int // the caller's descriptors above 2
}

// Caller returns nil, unless this process is the child. Call it before any other
// process is started.
func Caller() (*Parent, error) {
	if os.Getenv(childEnv) == "" {
		return nil, nil
	}
	if err := os.Unsetenv(childEnv); err != nil {
		return nil, err
	}
	return takeStreams()
}

// Leave lets go of the caller's streams, and tells the parent that the child is
// ready. It fails if the parent has gone.
func (p *Parent) Leave() error {
	if err := p.dropStreams(); err != nil {
		return err
	}
	_, err := p.Log.Write([]byte{readyMark})
	return errors.Join(err, p.Log.Close())
}

//go:build unix

package guardian

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// detach keeps cmd from the host's signals, and passes it the pipes under the
// descriptors that it returns.
func detach(cmd *exec.Cmd, orders, reports *os.File) (in, out uintptr, err error) {
	cmd.SysProcAttr = detached()
	cmd.ExtraFiles = []*os.File{orders, reports}
	return 3, 4, nil
}

// inherit opens a descriptor that the host passed, and keeps it from plugins.
func inherit(fd uintptr) (*os.File, error) {
	if _, err := unix.FcntlInt(fd, unix.F_SETFD, unix.FD_CLOEXEC); err != nil {
		return nil, err
	}
	// Waiting for it then ties up no thread.
	if err := unix.SetNonblock(int(fd), true); err != nil {
		return nil, err
	}
	return os.NewFile(fd, "pipe"), nil
}

// wake continues a process that may be suspended.
func wake(p *os.Process) { _ = p.Signal(syscall.SIGCONT) }

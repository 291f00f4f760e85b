//go:build unix

package detach

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

func ownSession(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return nil
}

// takeStreams keeps the log, and each further descriptor that the caller passed
// down, from the processes that this one starts.
func takeStreams() (*Parent, error) {
	p := new(Parent)
	open, _ := os.ReadDir("/dev/fd") // Without it, only the usual three are known.
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		// Go opens its own with FD_CLOEXEC.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd > 2 && flags&unix.FD_CLOEXEC == 0 {
			unix.CloseOnExec(fd)
			p.inherited = append(p.inherited, fd)
		}
	}
	log, err := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	p.Log = os.NewFile(uintptr(log), "log")
	return p, nullify(1)
}

func (p *Parent) dropStreams() error {
	for _, fd := range p.inherited {
		_ = unix.Close(fd) // Nothing was written to it.
	}
	return nullify(0)
}

// nullify makes fd a copy of stderr, which Start has left as the null device.
func nullify(fd int) error { return os.NewSyscallError("dup2", unix.Dup2(2, fd)) }

//go:build unix

package guardian

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func executable() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil // It works after an upgrade has replaced the file.
	}
	return os.Executable()
}

// detach keeps cmd from the host's signals, and passes it the pipes under the
// descriptors that it returns.
func detach(cmd *exec.Cmd, orders, reports *os.File) (in, out uintptr, err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.ExtraFiles = []*os.File{orders, reports}
	return 3, 4, nil
}

// inherit opens a descriptor that the host passed, and keeps it from plugins.
func inherit(fd uintptr) (*os.File, error) {
	if _, err := unix.FcntlInt(fd, unix.F_SETFD, unix.FD_CLOEXEC); err != nil {
		return nil, err
	}
	return os.NewFile(fd, "pipe"), nil
}

func terminate(p *os.Process) {
	// Errors mean that it has exited.
	_ = p.Signal(syscall.SIGTERM)
	_ = p.Signal(syscall.SIGCONT) // In case it is suspended.
}

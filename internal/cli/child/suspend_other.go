//go:build unix && !linux

package child

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

func ignored(sig syscall.Signal) bool { return signal.Ignored(sig) }

// restoreDefault undoes signal.Ignore for the command, which inherits no handler.
func restoreDefault(sig syscall.Signal) { signal.Notify(make(chan os.Signal, 1), sig) }

// suspend stops this process until it is continued. It has to use SIGSTOP,
// because os/signal cannot give SIGTSTP its default action back. A session
// leader keeps running: no shell is there to continue it.
func suspend(syscall.Signal) {
	if sid, err := unix.Getsid(0); err == nil && sid != unix.Getpid() {
		_ = unix.Kill(unix.Getpid(), unix.SIGSTOP)
	}
}

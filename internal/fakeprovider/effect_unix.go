//go:build unix

package fakeprovider

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// freeze returns once the process has been continued. The signal alone would
// let this thread run on for a moment, and answer.
func freeze() error {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	if err := syscall.Kill(os.Getpid(), syscall.SIGSTOP); err != nil {
		return err
	}
	<-continued
	return nil
}

func setsid(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

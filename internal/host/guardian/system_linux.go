package guardian

import "syscall"

// detached has the host's death wake a guardian that was stopped. The signal
// also comes when just the spawning thread ends, which does no harm.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGCONT}
}

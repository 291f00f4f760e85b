package guardian

import "syscall"

// executable works even after an upgrade has replaced the file.
func executable() (string, error) { return "/proc/self/exe", nil }

// detached has the host's death wake a guardian that was stopped. The signal
// also comes when just the spawning thread ends, which does no harm.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGCONT}
}

package proc

import "golang.org/x/sys/unix"

// Suspended reports whether the process is stopped, as by Ctrl-Z.
func (id ID) Suspended() bool {
	const stopped = 4 // SSTOP in sys/proc.h
	info, err := unix.SysctlKinfoProc("kern.proc.pid", id.PID)
	return err == nil && info.Proc.P_stat == stopped
}

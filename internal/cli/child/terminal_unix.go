//go:build unix

package child

import "golang.org/x/sys/unix"

// terminal is a descriptor of the controlling terminal, or -1 without one.
type terminal int

func openTerminal() terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return -1
	}
	return terminal(fd)
}

// foreground returns the process group that has the terminal, or 0.
func (t terminal) foreground() int {
	pgid, err := unix.IoctlGetInt(int(t), unix.TIOCGPGRP)
	if err != nil {
		return 0
	}
	return pgid
}

// give hands the terminal to a process group. It fails only if the terminal or
// the group is gone, and then nothing is left to do.
func (t terminal) give(pgid int) {
	_ = unix.IoctlSetPointerInt(int(t), unix.TIOCSPGRP, pgid)
}

func (t terminal) close() {
	if t >= 0 {
		_ = unix.Close(int(t))
	}
}

// processGroup returns the group of a process, 0 being this one, or -1.
func processGroup(pid int) int {
	pgid, err := unix.Getpgid(pid)
	if err != nil {
		return -1
	}
	return pgid
}

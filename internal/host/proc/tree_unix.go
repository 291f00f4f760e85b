//go:build unix && !linux

package proc

import (
	"os/exec"
	"syscall"
)

// Adopt does nothing: only Linux lets a process take in orphans.
func Adopt() {}

// A tree is a plugin's process group.
type tree struct{ group int }

func startTree(cmd *exec.Cmd, _ string) (*tree, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &tree{group: cmd.Process.Pid}, nil
}

func (*tree) survey() {}
func (*tree) reaped() {}

func (t *tree) sweep() []int { return Sweep(ID{PID: t.group}, "") }

// Sweep kills the process group of a plugin that another process started. The
// ID is zero if it is not known.
func Sweep(root ID, _ string) []int {
	if root.PID > 1 {
		_ = syscall.Kill(-root.PID, syscall.SIGKILL) // The group may be empty.
	}
	return nil
}

func startTime(int) uint64 { return 0 }

// Alive reports whether a process exists.
func Alive(pid int) bool { return syscall.Kill(pid, 0) == nil }

func (id ID) terminate() {
	id.Signal(syscall.SIGTERM)
	id.Signal(syscall.SIGCONT) // In case it is stopped.
}

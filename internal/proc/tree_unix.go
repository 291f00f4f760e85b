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

func (t *tree) sweep() []int { return Sweep(t.group, "") }

// Sweep kills the process group of a plugin that another process started. The
// ID is 0 if it is not known.
func Sweep(pid int, _ string) []int {
	if pid > 1 {
		_ = syscall.Kill(-pid, syscall.SIGKILL) // The group may be empty.
	}
	return nil
}

// Alive reports whether a process exists.
func Alive(pid int) bool { return syscall.Kill(pid, 0) == nil }

// FindMarked returns 0: only Linux shows other processes' environments.
func FindMarked(string) int { return 0 }

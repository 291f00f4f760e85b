//go:build unix

package testbed

import (
	"os"
	"os/exec"
	"syscall"
)

// detach puts cmd out of reach of signals to the test's process group, which
// would end a keeper before it could stop its server.
func detach(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
}

func runAs(cmd *exec.Cmd, uid, gid int) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
}

func killGroup(leader *os.Process) { _ = syscall.Kill(-leader.Pid, syscall.SIGKILL) }
func freeze(pid int) error         { return syscall.Kill(pid, syscall.SIGSTOP) }
func thaw(pid int) error           { return syscall.Kill(pid, syscall.SIGCONT) }

package fakeprovider

import (
	"errors"
	"os/exec"
	"syscall"
)

func freeze() error { return errors.ErrUnsupported }

func setsid(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

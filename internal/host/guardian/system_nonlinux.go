//go:build unix && !linux

package guardian

import (
	"os"
	"syscall"
)

func executable() (string, error) { return os.Executable() }

func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

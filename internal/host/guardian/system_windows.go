package guardian

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// detach keeps cmd from the host's console, and passes it the pipes under the
// handles that it returns.
func detach(cmd *exec.Cmd, orders, reports *os.File) (in, out uintptr, err error) {
	in, out = orders.Fd(), reports.Fd()
	for _, handle := range []uintptr{in, out} {
		if err := windows.SetHandleInformation(windows.Handle(handle), windows.HANDLE_FLAG_INHERIT, windows.HANDLE_FLAG_INHERIT); err != nil {
			return 0, 0, err
		}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		CreationFlags:              windows.CREATE_NEW_PROCESS_GROUP | windows.DETACHED_PROCESS,
		AdditionalInheritedHandles: []syscall.Handle{syscall.Handle(in), syscall.Handle(out)},
	}
	return in, out, nil
}

// inherit opens a handle that the host passed, and keeps it from plugins.
func inherit(handle uintptr) (*os.File, error) {
	if err := windows.SetHandleInformation(windows.Handle(handle), windows.HANDLE_FLAG_INHERIT, 0); err != nil {
		return nil, err
	}
	return os.NewFile(handle, "pipe"), nil
}

// wake does nothing: Windows has no job control.
func wake(*os.Process) {}

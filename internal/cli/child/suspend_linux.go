package child

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// disposition has room for the kernel's struct sigaction. Its zero value is
// SIG_DFL, and its first word is the handler.
type disposition [8]uintptr

func sigaction(sig syscall.Signal, set, old *disposition) bool {
	const sigsetSize = 8 // the call fails on MIPS, which differs in both respects
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig),
		uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), sigsetSize, 0, 0)
	return errno == 0
}

// ignored also asks the kernel, since os/signal does not know that SIGTSTP was
// ignored from the start, as it is inside a shell's $(...).
func ignored(sig syscall.Signal) bool {
	const sigIgn = 1
	var d disposition
	return signal.Ignored(sig) || sigaction(sig, nil, &d) && d[0] == sigIgn
}

// restoreDefault undoes signal.Ignore, which signal.Reset does not. The handler
// that it sets on the way is what makes os/signal forget the ignoring.
func restoreDefault(sig syscall.Signal) {
	signal.Notify(make(chan os.Signal, 1), sig)
	sigaction(sig, new(disposition), nil)
}

// suspend stops this process and returns once it is continued. sig is one of
// the terminal's stop signals, which a shell reports as it would for the command,
// and which the kernel discards when no shell is there to continue us. os/signal
// cannot give them their default action back.
func suspend(sig syscall.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var old disposition
	if !sigaction(sig, new(disposition), &old) {
		_ = unix.Kill(unix.Getpid(), unix.SIGSTOP)
		return
	}
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), sig)
	sigaction(sig, &old, nil)
}

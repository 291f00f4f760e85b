package child

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tflease/tflease/internal/host/proc"
)

// Init returns at once, unless this is process 1 of a container. That process
// inherits every orphan, and the kernel kills all the others when it exits. So
// it runs this program again as its child, passes signals on, reaps, and exits
// with the child's status once no guardian is still closing leases.
func Init() {
	if os.Getpid() != 1 {
		return
	}
	signals := make(chan os.Signal, 64)
	for _, sig := range slices.Concat(relayed, []syscall.Signal{unix.SIGCONT}) {
		if !ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)

	path, err := os.Executable()
	var child int
	if err == nil {
		// The child inherits every descriptor that this process was given.
		child, err = syscall.ForkExec(path, os.Args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "tflease: going on as process 1, which cannot reap orphans or wait for the guardian: %v\n", err)
		signal.Stop(signals)
		signal.Stop(exits)
		return
	}

	var status Status
	// A guardian ends within the limits that its host gave it.
	for child != 0 || proc.HasChildWith(proc.GuardianArg) {
		select {
		case sig := <-signals:
			if child != 0 {
				_ = unix.Kill(child, sig.(syscall.Signal))
			}
		case <-exits:
			if s, ended := reapAll(child); ended {
				status, child = s, 0
			}
		}
	}
	os.Exit(status.ExitCode())
}

// reapAll collects every child that has ended, and tells of the given one.
func reapAll(child int) (status Status, ended bool) {
	for {
		var ws unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &ws, unix.WNOHANG, nil); {
		case errors.Is(err, unix.EINTR):
		case pid <= 0:
			return status, ended
		case pid == child && ws.Signaled():
			status, ended = Status{Signal: ws.Signal()}, true
		case pid == child:
			status, ended = Status{Code: ws.ExitStatus()}, true
		}
	}
}

//go:build unix

package child

import (
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var (
	// fatal are the signals that people send and that end a process by default.
	fatal = []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM}
	// relayed are passed on to the command unless the whole group got them.
	relayed = slices.Concat(fatal, []syscall.Signal{unix.SIGTSTP, unix.SIGWINCH})
)

func (s *Signals) catch() {
	// A shell without job control starts "cmd &" with both of these ignored.
	// The Go runtime preserves the first and leaves no trace of the second.
	if ignored(unix.SIGINT) {
		signal.Ignore(unix.SIGQUIT)
	}
	s.notify(fatal...)
	s.witness = startWitness(witnessShell)
}

// actAsDefault does what a harmless signal would have done without a handler.
func actAsDefault(sig syscall.Signal) {
	if sig == unix.SIGTSTP {
		suspend(sig)
	}
}

// ignore sets sig aside until the next command starts.
func (s *Signals) ignore(sig syscall.Signal) {
	if !ignored(sig) {
		signal.Ignore(sig)
		s.ignoring = append(s.ignoring, sig)
	}
}

// stopIgnoring keeps a restarted command from inheriting what ignore did.
func (s *Signals) stopIgnoring() {
	for _, sig := range s.ignoring {
		restoreDefault(sig)
	}
	s.ignoring = nil
}

// ParseSignal returns the signal that has a name such as "SIGHUP" or "hup".
func ParseSignal(name string) (syscall.Signal, bool) {
	sig := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
	return sig, sig != 0
}

func signalName(sig syscall.Signal) string { return unix.SignalName(sig) }

// PassOnInterrupt ends this process by SIGINT, if Ctrl-C at a terminal is what
// brought about status. Otherwise it returns. A shell abandons a loop or a
// script only if its child died of the signal; $? is 130 either way.
func (s *Signals) PassOnInterrupt(status Status) {
	if status.Signal != unix.SIGINT || !s.sawSIGINT {
		return
	}
	tty := openTerminal()
	foreground := tty.foreground()
	tty.close()
	// A session leader has no shell above it.
	if sid, err := unix.Getsid(0); err != nil || sid == os.Getpid() || foreground != processGroup(0) {
		return
	}
	signal.Reset(unix.SIGINT)
	if unix.Kill(os.Getpid(), unix.SIGINT) == nil {
		time.Sleep(time.Second) // another thread may be the one to take it
	}
}

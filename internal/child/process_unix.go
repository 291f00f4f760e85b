//go:build unix

package child

import (
	"bytes"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Process is the running command. Wait both signals and reaps it, so a signal
// never goes to a process that has taken over its id.
type Process struct {
	signals *Signals
	pid     int
	release func() // from the guardian
	tty     terminal

	arrivals  []arrival                    // waiting to settle, oldest first
	sightings map[syscall.Signal]*sighting // by the witness

	stoppedBy   syscall.Signal // 0 while the command runs
	stopAsked   bool           // a SIGTSTP has arrived and the command may yet obey
	followed    bool           // this process has stopped for the present stop
	hadTerminal bool           // the command's own group had the terminal when it stopped
}

type arrival struct {
	sig syscall.Signal
	at  time.Time
}

type sighting struct {
	at      time.Time
	matched bool // with a delivery to this process
}

// Start runs the command with the given environment and this process's standard
// files. If a signal has asked this process to end, it starts nothing and the
// error is an *Interrupt. Otherwise an error is an *Error.
func (s *Signals) Start(c Command, env []string) (*Process, error) {
	// The first answer shows that the witness has set its traps.
	seen, _ := s.witness.ask()
	if i := s.pending(); i != nil {
		return nil, i
	}
	if i := slices.IndexFunc(seen, func(sig syscall.Signal) bool { return slices.Contains(fatal, sig) }); i >= 0 {
		return nil, s.idle(seen[i]) // our own copy is on its way
	}
	s.notify(unix.SIGTSTP, unix.SIGWINCH, unix.SIGCONT)

	proc, release, err := start(c.path, c.args, env)
	if errors.Is(err, unix.ENOEXEC) && isText(head(c.path)) {
		// A script without "#!", which a shell and execvp(3) both run this way.
		proc, release, err = start("/bin/sh", slices.Concat([]string{"sh", "--", c.path}, c.args[1:]), env)
	}
	if err != nil {
		return nil, &Error{Name: c.args[0], Err: cause(err)}
	}
	p := &Process{signals: s, pid: proc.Pid, release: release, sightings: map[syscall.Signal]*sighting{}}
	_ = proc.Release() // its Wait does not report stops
	// What came during the fork may have missed the command, whatever the
	// witness says, and the command has had no time to install a handler.
	for len(s.c) > 0 {
		sig := (<-s.c).(syscall.Signal)
		p.note(sig)
		_ = unix.Kill(p.pid, sig)
	}
	p.tty = openTerminal()
	return p, nil
}

// Wait relays signals and follows the command's stops until it has ended. Call
// it once.
func (p *Process) Wait(ctl Control) (Status, error) {
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, unix.SIGCHLD)
	defer signal.Stop(changed)

	var kill <-chan time.Time
	for resumed := false; ; {
		status, ended, err := p.poll()
		if ended || err != nil {
			p.finish(status)
			return status, err
		}
		if resumed {
			p.resume()
			resumed = false
			continue
		}
		if p.shouldFollowStop() {
			p.followStop(ctl.Suspending)
			continue
		}
		var settled <-chan time.Time
		if len(p.arrivals) > 0 {
			settled = time.After(time.Until(p.arrivals[0].at.Add(settle)))
		}
		select {
		case <-changed:
		case received := <-p.signals.c:
			sig := received.(syscall.Signal)
			p.note(sig)
			if resumed = sig == unix.SIGCONT; !resumed {
				p.arrivals = append(p.arrivals, arrival{sig, time.Now()})
			}
		case <-settled:
			p.relay(p.arrivals[0])
			p.arrivals = p.arrivals[1:]
		case <-ctl.Terminate:
			ctl.Terminating()
			ctl.Terminate, kill = nil, time.After(ctl.KillAfter)
			_ = unix.Kill(p.pid, unix.SIGTERM)
			resumed = true // a stopped command cannot obey
		case <-kill:
			_ = unix.Kill(p.pid, unix.SIGKILL)
		}
	}
}

func (p *Process) note(sig syscall.Signal) {
	p.signals.count(sig)
	if sig == unix.SIGTSTP || sig == unix.SIGCONT {
		p.stopAsked = sig == unix.SIGTSTP
	}
}

// poll collects the command's changes of state without blocking.
func (p *Process) poll() (status Status, ended bool, err error) {
	for {
		var ws unix.WaitStatus
		pid, err := unix.Wait4(p.pid, &ws, unix.WNOHANG|unix.WUNTRACED|unix.WCONTINUED, nil)
		// WaitStatus.Stopped and Continued confuse SIGSTOP and SIGCONT on macOS.
		stop := syscall.Signal(ws >> 8 & 0xff)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil || pid == 0:
			return Status{}, false, os.NewSyscallError("wait4", err)
		case ws.Exited():
			return Status{Code: ws.ExitStatus()}, true, nil
		case ws.Signaled():
			return Status{Signal: ws.Signal()}, true, nil
		case ws&0xff == 0x7f && stop != unix.SIGCONT:
			p.stoppedBy, p.followed = stop, false
		default:
			p.stoppedBy = 0
		}
	}
}

// ownGroup returns the group that the command has made for itself, as an
// interactive shell does, or 0 while it is in ours.
func (p *Process) ownGroup() int {
	if processGroup(p.pid) == p.pid {
		return p.pid
	}
	return 0
}

// relay passes a signal on, unless the command has had it already.
func (p *Process) relay(a arrival) {
	switch {
	case !p.sentToGroup(a):
		_ = unix.Kill(p.pid, a.sig)
	case p.ownGroup() != 0:
		_ = unix.Kill(-p.pid, a.sig)
	}
}

func (p *Process) sentToGroup(a arrival) bool {
	seen, ok := p.signals.witness.ask()
	if !ok {
		// The best guess without a witness: these come from the terminal.
		return p.tty.foreground() == processGroup(0) &&
			slices.Contains([]syscall.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP, unix.SIGWINCH}, a.sig)
	}
	for _, sig := range seen {
		p.sightings[sig] = &sighting{at: time.Now()}
	}
	s := p.sightings[a.sig]
	if s == nil || s.matched && a.at.Sub(s.at) > settle {
		return false
	}
	s.matched = true
	return true
}

// shouldFollowStop reports whether a shell is waiting to see the job stop.
// A command that a debugger or a throttle pauses elsewhere will be continued
// without us, so following it would leave this process stopped for good.
func (p *Process) shouldFollowStop() bool {
	if p.stoppedBy == 0 || p.followed {
		return false
	}
	if p.stoppedBy == unix.SIGTTIN || p.stoppedBy == unix.SIGTTOU {
		// These go to a whole group; if it is ours, we have had our stop.
		return p.ownGroup() != 0
	}
	foreground := p.tty.foreground()
	return p.stopAsked || foreground == processGroup(0) || foreground == p.pid
}

func (p *Process) followStop(suspending func()) {
	suspending()
	p.followed, p.stopAsked = true, false
	p.hadTerminal = p.tty.foreground() == p.pid
	p.arrivals = slices.DeleteFunc(p.arrivals, func(a arrival) bool {
		if a.sig == unix.SIGTSTP {
			p.sentToGroup(a) // uses up the sighting
		}
		return a.sig == unix.SIGTSTP
	})
	suspend()
}

// resume continues the command if the SIGCONT that we got has not reached it.
func (p *Process) resume() {
	switch {
	case p.stoppedBy == 0:
	case p.ownGroup() == 0:
		_ = unix.Kill(p.pid, unix.SIGCONT)
	default:
		if p.hadTerminal && p.tty.foreground() == processGroup(0) {
			p.tty.give(p.pid)
		}
		_ = unix.Kill(-p.pid, unix.SIGCONT)
	}
}

// finish prepares this process for closing the leases.
func (p *Process) finish(status Status) {
	p.release()
	// Nothing is left to inherit these, and the terminal must not stop the clean-up.
	signal.Ignore(unix.SIGTTIN, unix.SIGTTOU)
	if p.tty.foreground() == p.pid {
		p.tty.give(processGroup(0)) // a shell that was killed has not given it back
	}
	p.tty.close()
	if p.signals.interrupts > 0 || len(p.signals.c) > 0 || isInterrupt(status.Signal) {
		p.signals.swallowEchoes()
	}
}

// isText tells a script from a binary as shells do, by its first line.
func isText(head []byte) bool {
	line, _, _ := bytes.Cut(head, []byte("\n"))
	return head != nil && !bytes.Contains(line, []byte{0})
}

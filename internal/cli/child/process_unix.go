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

	"github.com/tflease/tflease/internal/host/proc"
)

// Process is the running command. Wait both signals and reaps it, so a signal
// never goes to a process that has taken over its id.
type Process struct {
	signals *Signals
	pid     int
	job     proc.Job
	release func() // from the guardian
	tty     terminal

	arrivals  []arrival                    // in their echo window, oldest first
	sightings map[syscall.Signal]*sighting // by the witness

	stoppedBy   syscall.Signal // 0 while the command runs
	stopAsked   bool           // a SIGTSTP has arrived and the command may yet obey
	followed    bool           // this process has stopped for the present stop
	hadTerminal bool           // the command's own group had the terminal when it stopped
	terminated  bool
	survivors   []int // of the termination
}

type arrival struct {
	sig    syscall.Signal
	at     time.Time
	passed bool // on to the command already
}

// origin is whom a signal that arrived here was sent to.
type origin int

const (
	sentToUs origin = iota
	sentToGroup
	sentAgain // a further delivery of one that was sent to the group
)

type sighting struct {
	at      time.Time
	matched bool // with a delivery to this process
}

// Start runs the command, and may be called again once Wait has returned. If a
// signal has asked this process to end, it starts nothing and the error is an
// *Interrupt. A fault of the command is an *Error.
func (s *Signals) Start(c Command, l Launch) (*Process, error) {
	s.notify(unix.SIGTSTP, unix.SIGWINCH, unix.SIGCONT)
	// The first answer shows that the witness has set its traps.
	seen, _ := s.witness.ask()
	if i := s.pending(); i != nil {
		return nil, i
	}
	if i := slices.IndexFunc(seen, func(sig syscall.Signal) bool { return slices.Contains(fatal, sig) }); i >= 0 {
		return nil, s.idle(seen[i]) // our own copy is on its way
	}

	s.stopIgnoring()
	if l.Handles != 0 && ignored(l.Handles) {
		// A shell cannot trap a signal that it inherits ignored, as under nohup.
		// One that has a handler here is inherited with its default action.
		signal.Notify(make(chan os.Signal, 1), l.Handles)
		defer signal.Ignore(l.Handles)
	}
	run, err := c.start(l)
	if errors.Is(err, unix.ENOEXEC) && isText(head(c.path)) {
		// A script without "#!", which a shell and execvp(3) both run this way.
		run, err = Command{"/bin/sh", slices.Concat([]string{"sh", "--", c.path}, c.args[1:])}.start(l)
	}
	if err != nil {
		return nil, err
	}
	p := &Process{signals: s, pid: run.process.Pid, job: run.job, release: run.release, sightings: map[syscall.Signal]*sighting{}}
	// Under "stty tostop" a message of ours would stop the job, even while the
	// command has the terminal for a group of its own. Nothing inherits this now.
	s.ignore(unix.SIGTTOU)
	p.catchUp()
	_ = run.process.Release() // its Wait does not report stops
	p.tty = openTerminal()
	return p, nil
}

// catchUp passes on what came during the fork. It may have missed the command,
// whatever the witness says, and the command has had no time to install a
// handler. It is traced all the same, or its sighting would hide a later signal.
func (p *Process) catchUp() {
	for range len(p.signals.c) { // and no later one, which the command may have had
		sig := (<-p.signals.c).(syscall.Signal)
		_ = unix.Kill(p.pid, sig)
		p.receive(arrival{sig: sig, at: time.Now(), passed: true})
	}
}

// Wait relays signals and follows the command's stops until it has ended, and
// after Control.Terminate until its descendants have too. Call it once.
func (p *Process) Wait(ctl Control) (Status, error) {
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, unix.SIGCHLD)
	defer signal.Stop(changed)

	var jobEnded <-chan struct{}
	for resumed := false; ; {
		status, ended, err := p.poll()
		if ended || err != nil {
			p.awaitDescendants(jobEnded)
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
		var windowOver <-chan time.Time
		if len(p.arrivals) > 0 {
			windowOver = time.After(time.Until(p.arrivals[0].at.Add(echoWindow)))
		}
		select {
		case <-changed:
		case received := <-p.signals.c:
			p.receive(arrival{sig: received.(syscall.Signal), at: time.Now()})
			resumed = received == unix.SIGCONT
		case <-windowOver:
			p.relay(p.arrivals[0])
			p.arrivals = p.arrivals[1:]
		case sig := <-ctl.Send:
			_ = unix.Kill(p.pid, sig)
		case <-ctl.Terminate:
			ctl.Terminate = nil
			jobEnded = p.terminate(ctl)
			resumed = true // a stopped command cannot obey
		}
	}
}

// terminate begins to end the command and its descendants. The channel is
// closed when they are gone, and is nil if the command has ended by itself.
func (p *Process) terminate(ctl Control) <-chan struct{} {
	if !p.job.Root.Running() {
		return nil
	}
	ctl.Terminating()
	p.terminated = true
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		p.survivors = p.job.End(ctl.KillAfter)
	}()
	return ended
}

// awaitDescendants waits for a channel from terminate, if there is one.
func (p *Process) awaitDescendants(ended <-chan struct{}) {
	for ended != nil {
		select {
		case <-ended:
			return
		case received := <-p.signals.c:
			p.signals.count(received.(syscall.Signal))
		}
	}
}

// Survivors returns, after Wait, the descendants that Control.Terminate could
// not end, such as those that have become another user.
func (p *Process) Survivors() []int { return p.survivors }

// Terminated reports, after Wait, whether Control.Terminate came while the
// command was still running.
func (p *Process) Terminated() bool { return p.terminated }

func (p *Process) receive(a arrival) {
	p.signals.count(a.sig)
	if a.sig == unix.SIGTSTP || a.sig == unix.SIGCONT {
		p.stopAsked = a.sig == unix.SIGTSTP
	}
	if a.sig != unix.SIGCONT {
		p.arrivals = append(p.arrivals, a)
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
	switch from := p.trace(a); {
	case a.passed:
	case from == sentToUs:
		_ = unix.Kill(p.pid, a.sig)
	case from == sentToGroup && p.ownGroup() != 0:
		_ = unix.Kill(-p.pid, a.sig)
	}
}

func (p *Process) trace(a arrival) origin {
	seen, ok := p.signals.witness.ask()
	if !ok {
		// The best guess without a witness: these come from the terminal.
		if p.tty.foreground() == processGroup(0) &&
			slices.Contains([]syscall.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP, unix.SIGWINCH}, a.sig) {
			return sentToGroup
		}
		return sentToUs
	}
	for _, sig := range seen {
		p.sightings[sig] = &sighting{at: time.Now()}
	}
	switch s := p.sightings[a.sig]; {
	case s != nil && !s.matched:
		s.matched = true
		return sentToGroup
	case s != nil && a.at.Sub(s.at) <= echoWindow:
		return sentAgain
	default:
		return sentToUs
	}
}

// shouldFollowStop reports whether a shell is waiting to see the job stop.
// A command that a debugger or a throttle pauses elsewhere will be continued
// without us, so following it would leave this process stopped for good.
func (p *Process) shouldFollowStop() bool {
	if p.stoppedBy == 0 || p.followed {
		return false
	}
	switch foreground := p.tty.foreground(); p.stoppedBy {
	case unix.SIGTTOU:
		return true
	case unix.SIGTTIN:
		// It goes to a whole group; if that is ours, we have had our stop.
		return p.ownGroup() != 0
	default:
		return p.stopAsked || foreground == processGroup(0) || foreground == p.pid
	}
}

func (p *Process) followStop(suspending func()) {
	suspending()
	p.followed, p.stopAsked = true, false
	p.hadTerminal = p.tty.foreground() == p.pid
	p.arrivals = slices.DeleteFunc(p.arrivals, func(a arrival) bool {
		if a.sig == unix.SIGTSTP {
			p.trace(a) // uses up the sighting
		}
		return a.sig == unix.SIGTSTP
	})
	if p.stoppedBy == unix.SIGSTOP {
		suspend(unix.SIGTSTP)
	} else {
		suspend(p.stoppedBy)
	}
}

// resume continues the command if the SIGCONT that we got has not reached it.
func (p *Process) resume() {
	switch {
	case p.stoppedBy == 0:
	case p.stoppedBy == unix.SIGTSTP && p.shouldFollowStop() && !p.terminated:
		// It has, and a further Ctrl-Z has come since.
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
	p.signals.ignore(unix.SIGTTIN) // the terminal must not stop the clean-up
	if p.tty.foreground() == p.pid {
		p.tty.give(processGroup(0)) // a shell that was killed has not given it back
	}
	p.tty.close()
	if p.wasSignalled() || isInterrupt(status.Signal) && !p.terminated {
		p.signals.swallowEchoes()
	}
}

// wasSignalled reports whether a signal may be what ended the command. The
// command can be gone before this process has its own copy of one sent to the
// group, which must not pass for a signal during closing.
func (p *Process) wasSignalled() bool {
	seen, _ := p.signals.witness.ask()
	return len(seen) > 0 || len(p.arrivals) > 0 || len(p.signals.c) > 0 || p.signals.interrupts > 0
}

// isText tells a script from a binary as shells do, by its first line.
func isText(head []byte) bool {
	line, _, _ := bytes.Cut(head, []byte("\n"))
	return head != nil && !bytes.Contains(line, []byte{0})
}

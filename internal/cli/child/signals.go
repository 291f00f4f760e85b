// Package child runs one command so that, to the user, the terminal and
// whoever sends signals, it seems to run without tflease in between.
//
// The command stays in tflease's process group. That keeps pipelines, scripts
// and job control working, and it means that a signal to the group, such as
// Ctrl-C, reaches the command unaided. Only a signal sent to tflease alone has
// to be passed on. A process cannot tell the two apart, so a third member of
// the group, the witness, is asked whether it got the signal too.
package child

import (
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// echoWindow is how far apart two deliveries of a signal may be and still count as
// one. timeout(1) signals its child and then the group, and wrappers such as
// sudo repeat a Ctrl-C that the terminal has already delivered.
const echoWindow = 100 * time.Millisecond

// Signals receives the signals sent to this process, before, while and after
// the command runs. One goroutine at a time may use it and its Process.
type Signals struct {
	c       chan os.Signal
	witness *witness
	// interrupts counts the requests to end that have arrived, in any phase.
	interrupts    int
	lastInterrupt time.Time
	lastHangup    time.Time
	sawSIGINT     bool
	sawSIGTERM    bool
	// ignoring lists the signals that this process has chosen to ignore.
	ignoring []syscall.Signal
}

// Catch makes the process survive the signals that would end it, apart from
// those that it was started ignoring. Call Release afterwards.
func Catch() *Signals {
	s := &Signals{c: make(chan os.Signal, 64)}
	SurviveBrokenPipe()
	s.catch()
	return s
}

// SurviveBrokenPipe makes a write to a closed stderr fail and not kill. It uses
// a handler because the command would inherit signal.Ignore.
func SurviveBrokenPipe() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// DieOfSignals undoes Catch, for a process that has nothing left to clean up.
func DieOfSignals() {
	for _, sig := range fatal {
		signal.Reset(sig)
	}
	signal.Reset(syscall.SIGPIPE)
}

// Release ends the witness. Signals stay caught, so that a late one does not
// change the exit status.
func (s *Signals) Release() { s.witness.close() }

// notify subscribes to each signal that is not ignored. The command inherits
// an ignored signal, as under nohup, only if it has no handler here.
func (s *Signals) notify(sigs ...syscall.Signal) {
	for _, sig := range sigs {
		if !ignored(sig) {
			signal.Notify(s.c, sig)
		}
	}
}

// Interrupted reports whether the command should stay ended: SIGTERM has arrived
// at any time, or SIGINT or SIGQUIT since the given one. An earlier Ctrl-C may
// only have cancelled a query, and many commands take SIGHUP to mean "reload".
func (s *Signals) Interrupted(since time.Time) bool {
	return s.sawSIGTERM || s.interrupts > 0 && !s.lastInterrupt.Before(since)
}

// HungUp reports whether SIGHUP has arrived since the given time.
func (s *Signals) HungUp(since time.Time) bool { return s.lastHangup.After(since) }

// Interrupt is a signal that asks the process to end.
type Interrupt struct {
	Signal syscall.Signal
	// Insistent is set when someone asks again. A hang-up is never insistent,
	// because nobody is waiting for a prompt.
	Insistent bool
}

func (i *Interrupt) Error() string { return "interrupted by " + i.Name() }

// Name returns the name of the signal, such as "SIGINT".
func (i *Interrupt) Name() string { return signalName(i.Signal) }

// CanInsist reports whether a further signal of this kind would be Insistent.
func (i *Interrupt) CanInsist() bool { return isInterrupt(i.Signal) }

// Status returns the exit status of a process that the signal ended.
func (i *Interrupt) Status() Status { return Status{Signal: i.Signal} }

// Await is for the times when no command runs. It blocks until done is closed
// and returns nil, or until a signal arrives that would end the process.
func (s *Signals) Await(done <-chan struct{}) *Interrupt {
	for {
		select {
		case <-done:
			return nil
		case sig := <-s.c:
			if i := s.idle(sig.(syscall.Signal)); i != nil {
				return i
			}
		}
	}
}

// idle handles a signal that has no command to go to.
func (s *Signals) idle(sig syscall.Signal) *Interrupt {
	if !slices.Contains(fatal, sig) {
		actAsDefault(sig)
		return nil
	}
	i := &Interrupt{Signal: sig, Insistent: s.interrupts > 0 && isInterrupt(sig)}
	s.count(sig)
	s.swallowEchoes()
	return i
}

// pending handles the signals that have already arrived.
func (s *Signals) pending() *Interrupt {
	for len(s.c) > 0 {
		if i := s.idle((<-s.c).(syscall.Signal)); i != nil {
			return i
		}
	}
	return nil
}

// swallowEchoes discards further deliveries of the signal that just took
// effect, which would otherwise look like a user who has lost patience.
func (s *Signals) swallowEchoes() {
	for timeout := time.After(echoWindow); ; {
		select {
		case sig := <-s.c:
			s.count(sig.(syscall.Signal))
		case <-timeout:
			return
		}
	}
}

func (s *Signals) count(sig syscall.Signal) {
	if isInterrupt(sig) {
		s.interrupts++
		s.lastInterrupt = time.Now()
	}
	if sig == syscall.SIGHUP {
		s.lastHangup = time.Now()
	}
	s.sawSIGINT = s.sawSIGINT || sig == syscall.SIGINT
	s.sawSIGTERM = s.sawSIGTERM || sig == syscall.SIGTERM
}

func isInterrupt(sig syscall.Signal) bool {
	return sig == syscall.SIGINT || sig == syscall.SIGTERM || sig == syscall.SIGQUIT
}

// Status is how a command ended: with an exit code, or by a signal.
type Status struct {
	Code   int
	Signal syscall.Signal
}

// ExitCode returns the status as a shell reports it.
func (s Status) ExitCode() int {
	if s.Signal != 0 {
		return 128 + int(s.Signal)
	}
	return s.Code
}

// Control is what Process.Wait needs from its caller.
type Control struct {
	// Send passes each signal to the command, and not to its descendants.
	Send <-chan syscall.Signal
	// Terminate, once closed, has the command and its descendants told to
	// terminate, and killed if they are still there after KillAfter.
	Terminate <-chan struct{}
	KillAfter time.Duration
	// Terminating is called just before that request.
	Terminating func()
	// Suspending is called just before this process stops because the command
	// has.
	Suspending func()
}

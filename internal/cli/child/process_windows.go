package child

import (
	"os"
	"os/signal"
	"syscall"
)

// Windows delivers Ctrl-C and the closing of a console to every process on that
// console and to none alone, so there is nothing to relay and no witness.
type witness struct{}

func (*witness) close() {}

var fatal = []syscall.Signal{syscall.SIGINT, syscall.SIGTERM}

func (s *Signals) catch() { s.notify(fatal...) }

func ignored(sig syscall.Signal) bool { return signal.Ignored(sig) }

func actAsDefault(syscall.Signal) {}

func signalName(sig syscall.Signal) string {
	if sig == syscall.SIGINT {
		return "Ctrl-C"
	}
	return "the console's closing"
}

// PassOnInterrupt does nothing on Windows.
func (*Signals) PassOnInterrupt(Status) {}

// ParseSignal knows no signal, because Windows cannot send any.
func ParseSignal(string) (syscall.Signal, bool) { return 0, false }

// Process is the running command.
type Process struct {
	started
	signals    *Signals
	terminated bool
}

// Start runs the command, and may be called again once Wait has returned. If a
// signal has asked this process to end, it starts nothing and the error is an
// *Interrupt. A fault of the command is an *Error.
func (s *Signals) Start(c Command, l Launch) (*Process, error) {
	if i := s.pending(); i != nil {
		return nil, i
	}
	run, err := c.start(l)
	if err != nil {
		return nil, err
	}
	return &Process{started: run, signals: s}, nil
}

// Survivors returns nothing, because descendants are not known on Windows.
func (*Process) Survivors() []int { return nil }

// Terminated reports, after Wait, whether Control.Terminate ended the command.
func (p *Process) Terminated() bool { return p.terminated }

// Wait blocks until the command has ended. Call it once. Windows has no way to
// ask a process to terminate, so Control.Terminate kills it.
func (p *Process) Wait(ctl Control) (Status, error) {
	defer p.release()
	var state *os.ProcessState
	waited := make(chan error, 1)
	go func() {
		var err error
		state, err = p.process.Wait()
		waited <- err
	}()
	for {
		select {
		case sig := <-p.signals.c:
			p.signals.count(sig.(syscall.Signal))
		case <-ctl.Terminate:
			ctl.Terminating()
			ctl.Terminate = nil
			p.terminated = p.process.Kill() == nil
		case err := <-waited:
			if err != nil {
				return Status{}, err
			}
			if p.signals.interrupts > 0 {
				p.signals.swallowEchoes()
			}
			return Status{Code: state.ExitCode()}, nil
		}
	}
}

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

// Process is the running command.
type Process struct {
	signals *Signals
	proc    *os.Process
	release func() // from the guardian
}

// Start runs the command with the given environment and this process's standard
// files. If a signal has asked this process to end, it starts nothing and the
// error is an *Interrupt. A fault of the command is an *Error.
func (s *Signals) Start(c Command, env []string) (*Process, error) {
	if i := s.pending(); i != nil {
		return nil, i
	}
	proc, release, err := c.start(env)
	if err != nil {
		return nil, err
	}
	return &Process{signals: s, proc: proc, release: release}, nil
}

// Wait blocks until the command has ended. Call it once. Windows has no way to
// ask a process to terminate, so Control.Terminate kills it.
func (p *Process) Wait(ctl Control) (Status, error) {
	defer p.release()
	var state *os.ProcessState
	waited := make(chan error, 1)
	go func() {
		var err error
		state, err = p.proc.Wait()
		waited <- err
	}()
	for {
		select {
		case sig := <-p.signals.c:
			p.signals.count(sig.(syscall.Signal))
		case <-ctl.Terminate:
			ctl.Terminating()
			ctl.Terminate = nil
			_ = p.proc.Kill()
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

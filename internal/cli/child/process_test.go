//go:build unix

package child

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// sighted returns a running command whose witness has got a SIGWINCH. The test
// plays the part of os/signal, and so chooses the order of a race.
func sighted(t *testing.T) *Process {
	t.Helper()
	cmd := exec.Command("sleep", "60")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	s := &Signals{c: make(chan os.Signal, 1), witness: startWitness(witnessShell)}
	t.Cleanup(s.Release)
	if _, ok := s.witness.ask(); !ok {
		t.Fatal("no witness")
	}
	if err := s.witness.proc.Signal(syscall.SIGWINCH); err != nil {
		t.Fatal(err)
	}
	return &Process{signals: s, pid: cmd.Process.Pid, tty: -1, sightings: map[syscall.Signal]*sighting{}}
}

func TestSignalDuringForkHidesNoLaterOne(t *testing.T) {
	p := sighted(t)
	p.signals.c <- syscall.SIGWINCH
	p.catchUp()
	for _, a := range p.arrivals {
		p.relay(a)
	}
	if from := p.trace(arrival{sig: syscall.SIGWINCH, at: time.Now().Add(time.Hour)}); from != sentToUs {
		t.Errorf("origin %d, want %d: the signal would not be passed on", from, sentToUs)
	}
}

func TestCommandEndsBeforeOurCopyArrives(t *testing.T) {
	p := sighted(t)
	if !p.wasSignalled() {
		t.Error("a signal that only the witness has had yet was missed")
	}
	if p.wasSignalled() {
		t.Error("a signal was found where there is none")
	}
}

func TestGuardianFailureIsNotTheCommands(t *testing.T) {
	c := Command{path: "/bin/tool", args: []string{"tool"}}
	missing := func(path string) error { return &fs.PathError{Op: "fork/exec", Path: path, Err: syscall.ENOENT} }
	for err, want := range map[error]bool{
		missing(c.path):                     true,
		errors.New("the guardian was lost"): false,
		fmt.Errorf("starting the guardian: %w", missing("/proc/self/exe")): false,
	} {
		if _, got := errors.AsType[*Error](c.blame(err)); got != want {
			t.Errorf("%v: the command's fault: %t, want %t", err, got, want)
		}
	}
}

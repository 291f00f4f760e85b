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
	"testing/synctest"
	"time"

	"github.com/tflease/tflease/internal/host/proc"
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

// timeout(1) signals its child, and then the group.
func TestSignalIsHeldBackForItsEcho(t *testing.T) {
	p := sighted(t)
	p.release = func() {}
	sent, ended := time.Now(), make(chan Status)
	p.signals.c <- syscall.SIGTERM
	go func() {
		status, _ := p.Wait(Control{})
		ended <- status
	}()
	for proc.Alive(p.pid) {
		time.Sleep(time.Millisecond)
	}
	if took := time.Since(sent); took < echoWindow {
		t.Errorf("the signal was passed on after %s", took)
	}
	if status := <-ended; status.Signal != syscall.SIGTERM {
		t.Errorf("the command ended with %+v", status)
	}
}

func TestEchoIsNotPassedOn(t *testing.T) {
	p := sighted(t)
	first := time.Now()
	for i, want := range []origin{sentToGroup, sentAgain} {
		if from := p.trace(arrival{sig: syscall.SIGWINCH, at: first.Add(time.Duration(i) * echoWindow)}); from != want {
			t.Errorf("delivery %d has origin %d, want %d", i+1, from, want)
		}
	}
}

func TestEchoIsNotInsistent(t *testing.T) {
	for gap, want := range map[time.Duration]bool{echoWindow - 1: false, echoWindow + 1: true} {
		synctest.Test(t, func(t *testing.T) {
			s, done := &Signals{c: make(chan os.Signal, 1)}, make(chan struct{})
			s.c <- syscall.SIGTERM
			time.AfterFunc(gap, func() { s.c <- syscall.SIGTERM })
			time.AfterFunc(time.Hour, func() { close(done) })
			if i := s.Await(done); i == nil || i.Insistent {
				t.Fatalf("the first signal gave %#v", i)
			}
			if i := s.Await(done); (i != nil && i.Insistent) != want {
				t.Errorf("a second after %s gave %#v", gap, i)
			}
		})
	}
}

func TestLateSIGCONTUndoesNoLaterStop(t *testing.T) {
	p := sighted(t)
	// SIGSTOP stands for SIGTSTP, which a test that has no shell above it cannot use.
	if err := syscall.Kill(p.pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	stopped := func() bool {
		if _, ended, err := p.poll(); ended || err != nil {
			t.Fatalf("the command has ended: %v", err)
		}
		return p.stoppedBy != 0
	}
	for !stopped() {
		time.Sleep(time.Millisecond)
	}
	p.stoppedBy, p.stopAsked = syscall.SIGTSTP, true
	p.resume()
	if !stopped() {
		t.Fatal("a stop that was yet to be followed was undone")
	}
	p.followed = true
	p.resume()
	if stopped() {
		t.Error("a stop that had been followed was not undone")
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

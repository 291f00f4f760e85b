//go:build unix

package child

import (
	"os/exec"
	"slices"
	"syscall"
	"testing"
)

// The command's scripts test this package as a whole, with one shell as witness.
func TestWitnessInEveryShell(t *testing.T) {
	for _, name := range []string{"sh", "dash", "bash", "zsh", "busybox"} {
		shell, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		t.Run(name, func(t *testing.T) {
			w := startWitness(shell)
			defer w.close()
			if seen, ok := w.ask(); !ok || len(seen) > 0 {
				t.Fatalf("at first: %v, %t", seen, ok)
			}
			for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGWINCH, syscall.SIGUSR1, syscall.SIGTERM} {
				if err := w.proc.Signal(sig); err != nil {
					t.Fatal(err)
				}
				if seen, ok := w.ask(); !ok || !slices.Equal(seen, []syscall.Signal{sig}) {
					t.Fatalf("after %v: %v, %t", sig, seen, ok)
				}
			}
			if err := w.proc.Kill(); err != nil {
				t.Fatal(err)
			}
			if _, ok := w.ask(); ok {
				t.Error("a dead witness answered")
			}
		})
	}
}

func TestNoShell(t *testing.T) {
	w := startWitness("/no/such/shell")
	defer w.close()
	if _, ok := w.ask(); ok {
		t.Error("a missing witness answered")
	}
}

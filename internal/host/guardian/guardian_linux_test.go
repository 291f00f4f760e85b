package guardian

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/host/proc"
)

func TestFullPipe(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer closeAll(r, w)
	data := make([]byte, 4<<20)
	writer := patientWriter{pipe: w, patience: time.Millisecond, wake: func() {}}
	if _, err := writer.Write(data); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("with a reader that stays asleep: %v", err)
	}

	writer.patience = 500 * time.Millisecond
	writer.wake = func() { _, _ = io.ReadAtLeast(r, data, 1) }
	if n, err := writer.Write([]byte("order")); n != len("order") || err != nil {
		t.Errorf("with a reader that wakes: wrote %d bytes, %v", n, err)
	}
}

func TestCommandsNumberWasReused(t *testing.T) {
	cmd := exec.Command("sleep", "60")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	earlier := proc.Identify(cmd.Process.Pid)
	earlier.Start--
	commandRecord{Job: proc.Job{Root: earlier, Marker: "NO=such"}, KillAfter: time.Minute}.end()
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	if got := cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(); got != syscall.SIGKILL {
		t.Errorf("the number's new owner was ended by %v", got)
	}
}

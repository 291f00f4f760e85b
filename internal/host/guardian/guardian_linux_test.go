package guardian

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/fakeprovider"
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

func TestPackageOutlastsTheCloses(t *testing.T) {
	dir, journal := must(MkdirForPlugin()), filepath.Join(t.TempDir(), "journal")
	defer func() { must(0, dir.Remove()) }()
	spec := proc.Spec{
		Path: filepath.Join(dir.Path, "terraform-provider-fake"),
		Env:  []string{"FAKE_PROVIDER_JOURNAL=" + journal, "TF_LOG_SDK=off", "GORACE=atexit_sleep_ms=0"},
	}
	must(0, os.Symlink(must(os.Executable()), spec.Path))
	p := must(StartPlugin(Launch{Spec: spec, Limits: patientLimits}, Output{}))
	defer stop(t, p)
	must(p.Ready(t.Context()))
	root, _ := open(t, p, openRequest(t, p, map[string]any{"name": "db", "portable": true}), nil).Process()
	must(0, syscall.Kill(root.PID, syscall.SIGKILL))
	<-p.Done()

	// To the guardian, this is the death of the host.
	p.link.mu.Lock()
	p.link.ended = true
	g := p.link.guardian
	p.link.mu.Unlock()
	g.orders.close()
	<-g.gone
	if entries := must(fakeprovider.ReadJournal(journal)); len(entries.Only("closed")) != 1 {
		t.Errorf("the lease was not closed: %v", entries)
	}
	if _, err := os.Stat(dir.Path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the folder is left: %v", err)
	}
}

func TestCommandsNumberWasReused(t *testing.T) {
	cmd := exec.Command("sleep", "60")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	earlier := proc.Identify(cmd.Process.Pid)
	earlier.Start--
	proc.Job{Root: earlier, Marker: "NO=such"}.End(time.Minute)
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	if got := cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(); got != syscall.SIGKILL {
		t.Errorf("the number's new owner was ended by %v", got)
	}
}

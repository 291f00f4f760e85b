package proc

import (
	"crypto/rand"
	"os/exec"
	"testing"
)

func TestFindMarkedAndSweep(t *testing.T) {
	marker := "MARKER=" + rand.Text()
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "sleep 60 & echo; wait")
	cmd.Env = append(cmd.Environ(), marker)
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	if _, err := stdout.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}

	if got := FindMarked(marker); got != cmd.Process.Pid {
		t.Errorf("found %d, want the shell, %d, and not its child", got, cmd.Process.Pid)
	}
	if got := FindMarked(marker[:len(marker)-1]); got != 0 {
		t.Errorf("a part of the marker found %d", got)
	}
	if left := Sweep(0, marker); left != nil || Alive(cmd.Process.Pid) || FindMarked(marker) != 0 {
		t.Errorf("the sweep left %v, or missed a process", left)
	}
}

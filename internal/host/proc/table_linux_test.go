package proc

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"syscall"
	"testing"
)

func TestSweepByMarker(t *testing.T) {
	marker := "MARKER=" + rand.Text()
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "sh -c 'echo; exec sleep 60' & wait")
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

	job := Job{Marker: marker}
	if got := job.Members(); len(got) != 2 || got[0] != Identify(cmd.Process.Pid) {
		t.Errorf("found %v, want the shell, %d, and then its child", got, cmd.Process.Pid)
	}
	if left := Sweep(ID{}, marker); left != nil || Alive(cmd.Process.Pid) || job.Members() != nil {
		t.Errorf("the sweep left %v, or missed a process", left)
	}
}

// Start often returns before the system has finished loading the program, and env
// then loads another.
func TestMarkerIsFoundDuringExec(t *testing.T) {
	marker := "MARKER=" + rand.Text()
	for range 200 {
		cmd := exec.Command("env", "sleep", "60")
		cmd.Env = append(cmd.Environ(), marker)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		found := true
		for i := 0; found && i < 100; i++ {
			found = new(table).hasMarker(cmd.Process.Pid, marker)
		}
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if !found {
			t.Fatal("a process that had just started was missed")
		}
	}
}

// session starts a session's leader, and in it a process that has no marker and
// no parent. Both end when the test does.
func session(t *testing.T) (leader, member ID) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "(sleep 60 & echo $!); exec sleep 60")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		member.Signal(syscall.SIGKILL)
		_ = cmd.Wait()
	})
	var pid int
	if _, err := fmt.Fscanln(stdout, &pid); err != nil {
		t.Fatal(err)
	}
	return Identify(cmd.Process.Pid), Identify(pid)
}

func TestReusedNumberIsSpared(t *testing.T) {
	leader, member := session(t)
	marker := "MARKER=" + rand.Text()
	earlier := ID{PID: leader.PID, Start: leader.Start - 1} // had the number before
	earlier.Signal(syscall.SIGKILL)
	if left := Sweep(earlier, marker); left != nil || earlier.Running() || !leader.Running() || !member.Running() {
		t.Fatalf("the sweep of an earlier process left %v, or killed a later one", left)
	}
	if left := Sweep(leader, marker); left != nil || leader.Running() || member.Running() {
		t.Errorf("the sweep of the session left %v, or missed a process", left)
	}
}

package proc

import (
	"bufio"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// startJob runs a script until it has printed its first line. rest waits until
// no process has its stdout, and returns what else they printed.
func startJob(t *testing.T, script string) (job Job, rest func() string) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	job.Marker = "MARKER=" + rand.Text()
	cmd := exec.Command("sh", "-c", script)
	cmd.Env, cmd.Stdout = append(cmd.Environ(), job.Marker), w
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	closeFiles(w)
	job.Root = Identify(cmd.Process.Pid)
	t.Cleanup(func() {
		job.End(0)
		_ = cmd.Wait()
		closeFiles(r)
	})
	_ = r.SetReadDeadline(time.Now().Add(30 * time.Second))
	output := bufio.NewReader(r)
	if _, err := output.ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return job, func() string {
		text, err := io.ReadAll(output)
		if err != nil {
			t.Errorf("a process is left: %v", err)
		}
		return strings.TrimSpace(string(text))
	}
}

func TestJobEnd(t *testing.T) {
	const sleeper = `sh -c 'echo; exec sleep 99'`
	for name, c := range map[string]struct {
		script    string
		killAfter time.Duration
		want      string
	}{
		"a script does not go on":      {sleeper + "; echo next line", time.Hour, ""},
		"an orphan":                    {"(setsid " + sleeper + " &); exec sleep 99", time.Hour, ""},
		"a child without the marker":   {"env -i " + sleeper + "; :", time.Hour, ""},
		"a stopped child":              {`sleep 99 & kill -STOP $!; echo; wait`, time.Hour, ""},
		"a handler is left to finish":  {`trap 'sleep 0.1 && echo handled; exit' TERM; ` + sleeper + " & wait", time.Hour, "handled"},
		"what a handler leaves behind": {`trap 'trap - TERM; sleep 99 & sleep 0.1; exit' TERM; ` + sleeper + " & wait", time.Hour, ""},
		"children that ignore SIGTERM": {`trap '' TERM; env -i ` + sleeper + "; echo next line", 50 * time.Millisecond, ""},
		"no time to handle":            {`trap 'echo handled' TERM; ` + sleeper + " & wait", 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job, rest := startJob(t, c.script)
			stranger, _ := startJob(t, "echo; exec sleep 99")
			ended := make(chan []int)
			go func() { ended <- job.End(c.killAfter) }()
			if got := rest(); got != c.want {
				t.Errorf("it printed %q, want %q", got, c.want)
			}
			if !t.Failed() && <-ended != nil {
				t.Error("survivors were reported")
			}
			if !stranger.Root.Running() {
				t.Error("a process of another job was ended")
			}
		})
	}
}

func TestJobWithoutRootIsFoundByItsMarker(t *testing.T) {
	job, rest := startJob(t, `sh -c 'echo; exec sleep 99'; echo next line`)
	if got := job.Members(); len(got) != 1 {
		t.Errorf("the members are %v, want the one child", got)
	}
	if got := (Job{Marker: job.Marker[:len(job.Marker)-1]}).Members(); got != nil {
		t.Errorf("a part of the marker found %v", got)
	}
	if left := (Job{Marker: job.Marker}).End(time.Hour); left != nil || rest() != "" {
		t.Errorf("it left %v, or the script went on", left)
	}
}

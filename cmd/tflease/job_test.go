//go:build unix

package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"github.com/tflease/tflease/internal/host/proc"
)

// job is the program that a script has spawned, in a session of its own.
type job struct {
	cmd    *exec.Cmd
	input  *os.File // the terminal's master, or a pipe
	exited chan struct{}
	eof    chan struct{}

	mu       sync.Mutex
	output   []byte // stdout and stderr
	expected int    // bytes that expect has passed
}

type jobKey struct{}

// inherited are the script's variables that a job gets.
var inherited = []string{
	"WORK", "PATH", "HOME", "TMPDIR", "GORACE", "GOCOVERDIR", "NO_COLOR", "PS1", "TERM",
	"TF_PLUGIN_CACHE_DIR", "FAKE_PROVIDER_JOURNAL",
}

func jobOf(ts *testscript.TestScript) *job { return ts.Value(jobKey{}).(*job) }

func (j *job) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.output = append(j.output, bytes.ReplaceAll(p, []byte("\r"), nil)...)
	return len(p), nil
}

func (j *job) text() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return string(j.output)
}

// spawn [-pty|-closed-stderr|-full-stderr|-slow-stderr] PROGRAM [ARG...] starts
// a job. With -pty it has a controlling terminal, and otherwise none.
func cmdSpawn(ts *testscript.TestScript, args []string) {
	var mode string
	if strings.HasPrefix(args[0], "-") {
		mode, args = args[0], args[1:]
	}
	cmd := exec.Command("default-signals", args...)
	cmd.Dir = ts.MkAbs(".")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: mode == "-pty"}
	for _, name := range inherited {
		if value := ts.Getenv(name); value != "" {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}

	j := jobOf(ts)
	*j = job{cmd: cmd, exited: make(chan struct{}), eof: make(chan struct{})}
	var output, stdin, stdout *os.File
	if mode == "-pty" {
		output, stdin = openPty(ts)
		j.input, stdout = output, stdin
	} else {
		stdin, j.input = openPipe(ts)
		output, stdout = openPipe(ts)
	}
	stderr := stdout
	if strings.HasSuffix(mode, "-stderr") {
		stderr = badPipe(ts, mode)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	ts.Check(cmd.Start())
	for _, f := range []*os.File{stdin, stdout, stderr} {
		_ = f.Close()
	}

	exited, eof := j.exited, j.eof
	go func() { _, _ = io.Copy(j, output); close(eof) }()
	go func() { _ = cmd.Wait(); close(exited) }()
	ts.Defer(func() {
		select {
		case <-exited:
		default:
			_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL)
			<-exited
		}
	})
}

func openPipe(ts *testscript.TestScript) (r, w *os.File) {
	r, w, err := os.Pipe()
	ts.Check(err)
	ts.Defer(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

// openPty returns a master whose Close takes effect during a Read.
func openPty(ts *testscript.TestScript) (master, tty *os.File) {
	blocking, tty, err := pty.Open()
	ts.Check(err)
	ts.Check(pty.Setsize(blocking, &pty.Winsize{Rows: 50, Cols: 500}))
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	ts.Check(err)
	ts.Check(blocking.Close())
	ts.Check(unix.SetNonblock(fd, true))
	master = os.NewFile(uintptr(fd), "pty")
	ts.Defer(func() { _ = master.Close() })
	return master, tty
}

// badPipe returns a pipe whose reader is gone, reads nothing, or reads slowly.
func badPipe(ts *testscript.TestScript, mode string) *os.File {
	r, w := openPipe(ts)
	switch mode {
	case "-closed-stderr":
		ts.Check(r.Close())
	case "-slow-stderr":
		go func() {
			for buf := make([]byte, 4096); ; time.Sleep(500 * time.Millisecond) {
				if _, err := r.Read(buf); err != nil {
					return // the script has ended
				}
			}
		}()
	default:
		ts.Check(w.SetWriteDeadline(time.Now().Add(200 * time.Millisecond)))
		if _, err := w.Write(make([]byte, 4<<20)); !os.IsTimeout(err) {
			ts.Fatalf("filling a pipe: %v", err)
		}
	}
	return w
}

// defaultSignals becomes the program that its arguments name, without ignoring
// what the test runner ignores under nohup, & or $(...). A signal that is caught
// gets its default action back in exec.
func defaultSignals() {
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
	path, err := exec.LookPath(os.Args[1])
	if err == nil {
		err = syscall.Exec(path, os.Args[1:], os.Environ())
	}
	panic(err)
}

// expect PATTERN waits for a match in the job's output, after the last one. The
// first submatch, if there is one, becomes $MATCH.
func cmdExpect(ts *testscript.TestScript, args []string) {
	j, re := jobOf(ts), pattern(ts, args[0])
	eventually(ts, func() string {
		text := j.text()
		rest := text[j.expected:]
		m := re.FindStringSubmatchIndex(rest)
		if m == nil {
			return fmt.Sprintf("no match in:\n%s<<from here>>%s", text[:j.expected], rest)
		}
		if len(m) > 2 && m[2] >= 0 {
			ts.Setenv("MATCH", rest[m[2]:m[3]])
		}
		j.expected += m[1]
		return ""
	})
}

// send TEXT types a line, or the one key that TEXT such as ^C names.
func cmdSend(ts *testscript.TestScript, args []string) {
	text := strings.Join(args, " ") + "\n"
	if len(args[0]) == 2 && args[0][0] == '^' {
		text = string(rune(args[0][1] & 0x1f))
	}
	_, err := jobOf(ts).input.WriteString(text)
	ts.Check(err)
}

// signal NAME [TARGET...] signals the job's process, or each of the targets:
// "pid" for that process, "group" for its group, or the id of a descendant.
func cmdSignal(ts *testscript.TestScript, args []string) {
	sig, leader := unix.SignalNum("SIG"+args[0]), jobOf(ts).cmd.Process.Pid
	targets := args[1:]
	if len(targets) == 0 {
		targets = []string{"pid"}
	}
	for _, target := range targets {
		pid := leader
		switch target {
		case "pid":
		case "group":
			pid = -leader
		default:
			var err error
			pid, err = strconv.Atoi(target)
			ts.Check(err)
		}
		ts.Check(unix.Kill(pid, sig))
		if sig == unix.SIGSTOP {
			awaitStopped(ts, pid)
		}
	}
}

// awaitStopped waits for a SIGSTOP to take effect. Until the thread that has it
// gets to run, the others go on.
func awaitStopped(ts *testscript.TestScript, pid int) {
	id := proc.Identify(pid)
	eventually(ts, func() string {
		if id.Running() && !id.Suspended() {
			return fmt.Sprintf("process %d has not stopped", pid)
		}
		return ""
	})
}

// hangup closes the job's terminal, or its input.
func cmdHangup(ts *testscript.TestScript, _ []string) { ts.Check(jobOf(ts).input.Close()) }

// finish [-now] STATUS waits for the job to exit with that status, or to die of
// the signal of that name. Its output becomes stdout: all of it, or with -now
// what has been read so far.
func cmdFinish(ts *testscript.TestScript, args []string) {
	j := jobOf(ts)
	waits := []chan struct{}{j.exited, j.eof}
	if args[0] == "-now" {
		waits, args = waits[:1], args[1:]
	}
	for _, done := range waits {
		select {
		case <-done:
		case <-time.After(patience):
			ts.Fatalf("the job has not finished; its output:\n%s", j.text())
		}
	}
	fmt.Fprint(ts.Stdout(), j.text())
	status := j.cmd.ProcessState.Sys().(syscall.WaitStatus)
	got := strconv.Itoa(status.ExitStatus())
	if status.Signaled() {
		got = unix.SignalName(status.Signal())
	}
	if got != args[0] {
		ts.Fatalf("the job ended with %s, want %s", got, args[0])
	}
}

// survivors describes the script's living processes: those in the journal, in
// the job's session or with the script's environment. Without /proc it knows
// only the first kind.
func survivors(ts *testscript.TestScript) []string {
	var journaled []int
	for _, e := range journal(ts) {
		journaled = append(journaled, e.PID)
	}
	var found []string
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	if len(dirs) == 0 {
		for _, pid := range journaled {
			if unix.Kill(pid, 0) == nil {
				found = append(found, fmt.Sprintf("process %d is alive", pid))
			}
		}
	}
	marker, j := []byte("WORK="+ts.Getenv("WORK")+"\x00"), jobOf(ts)
	for _, dir := range dirs {
		stat, _ := os.ReadFile(dir + "/stat")
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) < 4 || fields[0] == "Z" {
			continue
		}
		pid, _ := strconv.Atoi(filepath.Base(dir))
		env, _ := os.ReadFile(dir + "/environ")
		if slices.Contains(journaled, pid) || bytes.Contains(env, marker) || j.cmd != nil && fields[3] == strconv.Itoa(j.cmd.Process.Pid) {
			found = append(found, fmt.Sprintf("still alive: %s", stat))
		}
	}
	return found
}

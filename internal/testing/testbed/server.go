package testbed

import (
	"bytes"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	startTimeout = 2 * time.Minute // generous: the machine may be loaded
	stopTimeout  = 30 * time.Second
	startTries   = 5
)

// keeper is a shell script that runs a server and outlives the test binary just
// long enough to stop it and remove its folder. A parent-death signal would do
// neither the second, nor work outside Linux.
//
// Its arguments are the folder, the signal that stops the server, and the
// command. It writes the server's process id to descriptor 3, and stops it when
// its own input ends, repeating the signal for one that is still starting. It
// ends when the server does.
const keeper = `
dir=$1 signal=$2; shift 2
exec 4<&0
"$@" </dev/null 3>&- 4<&- &
server=$!
echo $server >&3; exec 3>&-
{
	trap exit TERM
	read -r _ <&4
	while kill -s "$signal" $server; do sleep 0.05; done
} 2>/dev/null &
watcher=$!
wait $server
kill $watcher 2>/dev/null
wait
cd / && rm -rf "$dir"
`

// A server is a process under a keeper.
type server struct {
	pid   int
	dir   string
	log   *os.File
	ended chan struct{}
	stop  func()
}

// A launch is how to start a server in a given folder and on a given port.
type launch struct {
	name   string
	signal string // that stops it
	// command prepares dir and returns the command, of which Args, Env and SysProcAttr count.
	command func(dir string, port int) *exec.Cmd
	// ready reports whether this very server, and no other on its port, is serving.
	ready func(s *server) bool
}

// start blocks until the server is ready, and stops it when the test ends.
func (l launch) start(t testing.TB) *server {
	t.Helper()
	for try := 1; ; try++ {
		s := l.spawn(t)
		if s.await(l.ready) {
			return s
		}
		s.stop()
		// Another process can take a port between our finding it free and the server's binding it.
		if log := s.output(); try == startTries || !strings.Contains(strings.ToLower(log), "address already in use") {
			t.Fatalf("%s did not start:\n%s", l.name, log)
		}
	}
}

func (l launch) spawn(t testing.TB) *server {
	t.Helper()
	s := &server{dir: scratchDir(t), ended: make(chan struct{})}
	t.Cleanup(func() { _ = os.RemoveAll(s.dir) }) // if the keeper never ran

	var err error
	s.log, err = os.Create(filepath.Join(s.dir, "log"))
	must(t, err)
	t.Cleanup(func() { _ = s.log.Close() })

	inner := l.command(s.dir, freePort(t))
	cmd := exec.Command("/bin/sh", append([]string{"-c", keeper, l.name, s.dir, l.signal}, inner.Args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = s.dir, s.log, s.log, inner.SysProcAttr
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH") + ":/usr/bin:/bin", "HOME=" + s.dir, "TMPDIR=" + s.dir}, inner.Env...)
	detach(cmd)

	lifeline, err := cmd.StdinPipe()
	must(t, err)
	pidOut, pidIn, err := os.Pipe()
	must(t, err)
	defer pidOut.Close() //nolint:errcheck // Only read.
	cmd.ExtraFiles = []*os.File{pidIn}
	err = cmd.Start()
	_ = pidIn.Close()
	must(t, err)

	go func() {
		defer close(s.ended)
		_ = cmd.Wait() // the log says more than the status
	}()
	s.stop = sync.OnceFunc(func() {
		_ = lifeline.Close()
		select {
		case <-s.ended:
		case <-time.After(stopTimeout):
			killGroup(cmd.Process)
			t.Errorf("%s did not stop within %v:\n%s", l.name, stopTimeout, s.output())
		}
	})
	t.Cleanup(s.stop)

	_ = pidOut.SetReadDeadline(time.Now().Add(startTimeout)) // not every system has deadlines on pipes
	line, err := io.ReadAll(pidOut)
	must(t, err)
	s.pid, err = strconv.Atoi(string(bytes.TrimSpace(line)))
	must(t, err)
	return s
}

// await reports whether the server became ready before it ended or ran out of time.
func (s *server) await(ready func(*server) bool) bool {
	deadline := time.After(startTimeout)
	for !ready(s) {
		select {
		case <-s.ended:
			return false
		case <-deadline:
			return false
		case <-time.After(20 * time.Millisecond):
		}
	}
	return true
}

// rawOutput returns the start of what the server has written, even once its folder is gone.
func (s *server) rawOutput() string {
	text, _ := io.ReadAll(io.NewSectionReader(s.log, 0, 1<<20))
	return string(text)
}

// output is rawOutput without credentials.
func (s *server) output() string { return credentials.ReplaceAllString(s.rawOutput(), "$1 (hidden)") }

var credentials = regexp.MustCompile(`(Root Token:|Unseal Key:).*`)

// scratchDir makes a folder that another user could reach, as t.TempDir's and
// those under a private TMPDIR are not.
func scratchDir(t testing.TB) string {
	t.Helper()
	parent := ""
	if os.Geteuid() == 0 {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "testbed-") //nolint:usetesting // See above.
	must(t, err)
	return dir
}

func freePort(t testing.TB) int {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, l.Close())
	return l.Addr().(*net.TCPAddr).Port
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Package proc runs a plugin's process so that it can always be ended, together
// with everything that it started.
package proc

import (
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

const (
	// sweepTimeout bounds the wait for killed processes to go away.
	sweepTimeout = time.Second

	// drainTimeout bounds the wait for a dead plugin's last output, for when
	// a process that we could not end holds the pipes open. A shorter wait
	// would lose the text of a panic on a busy machine. With sweepTimeout it must
	// stay well under the two seconds that the guardian waits for an exit.
	drainTimeout = 500 * time.Millisecond
)

// GuardianArg is the argument by which ps, and process 1, tell a guardian from
// its host.
const GuardianArg = "(guardian)"

// A Spec says what to run.
type Spec struct {
	Path, Dir string
	Env       []string

	// Self says that Path named this very program when it started. The program is
	// then run even if that file has since been deleted or replaced.
	Self bool

	// Marker is an entry of Env that no other process is given. It identifies
	// descendants that have lost their parent and left their session.
	Marker string
}

// program prefers Path to [Self], since ps shows the name of the file.
func (s Spec) program() string {
	if !s.Self {
		return s.Path
	}
	self, err := Self()
	if err != nil || sameFile(self, s.Path) {
		return s.Path
	}
	return self
}

// Replaced reports whether the file at Path is no longer what would be run.
func (s Spec) Replaced() bool { return s.program() != s.Path }

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// Self returns a path that runs this program. On Linux it does so even after the
// program's file has been deleted or replaced.
func Self() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

// An Exit says how a process ended.
type Exit struct {
	Status     string // such as "exit status 2" or "signal: killed"
	LastWords  string // the panic text, or else the last of stderr if there was no handshake
	Survivors  []int  // descendants that could not be ended
	Terminated bool   // it ended as SIGTERM would end it
}

// A Process is a running plugin.
type Process struct {
	id   ID
	cmd  *exec.Cmd
	tree *tree
	done chan struct{}
	exit Exit
}

// Start runs a plugin with no stdin, out of the terminal's reach. The first
// line of its stdout goes to greet, and all its other output to log. It is held
// up while they block.
func Start(spec Spec, greet, log func(line string)) (*Process, error) {
	stdout, stdoutEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer closeFiles(stdoutEnd)
	stderr, stderrEnd, err := os.Pipe()
	if err != nil {
		closeFiles(stdout)
		return nil, err
	}
	defer closeFiles(stderrEnd)

	p := &Process{done: make(chan struct{}), cmd: &exec.Cmd{
		Path: spec.program(), Args: []string{spec.Path}, Dir: spec.Dir, Env: spec.Env,
		Stdout: stdoutEnd, Stderr: stderrEnd,
	}}
	started := make(chan error)
	go func() {
		defer close(p.done)
		defer closeFiles(stdout, stderr)
		// The parent-death signal fires when the spawning thread ends, so
		// this goroutine keeps that thread for as long as the plugin lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var err error
		p.tree, err = startTree(p.cmd, spec.Marker)
		if err != nil {
			started <- err
			return
		}
		p.id = Identify(p.cmd.Process.Pid)
		started <- nil
		p.supervise(stdout, stderr, greet, log)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Process) supervise(stdout, stderr *os.File, greet, log func(string)) {
	var words lastWords
	var readers sync.WaitGroup
	readers.Go(func() {
		next := func(line string) {
			words.serve() // Before the host can send it any secret.
			greet(line)
		}
		eachLine(stdout, func(line string) {
			next(line)
			next = log
		})
	})
	readers.Go(func() {
		eachLine(stderr, func(line string) {
			words.add(line)
			log(line)
		})
	})
	drained := make(chan struct{})
	go func() {
		readers.Wait()
		close(drained)
	}()

	p.exit.Status = "exit status 0"
	if err := p.cmd.Wait(); err != nil {
		p.exit.Status = err.Error()
	}
	if state := p.cmd.ProcessState; state != nil {
		// A wrapper script reports its child's signal as 128 plus its number, and
		// a program that catches the signal exits with 0.
		p.exit.Terminated = state.Sys().(syscall.WaitStatus).Signal() == syscall.SIGTERM || state.ExitCode() == 128+int(syscall.SIGTERM) || state.Success()
	}
	p.tree.reaped()
	p.exit.Survivors = p.tree.sweep()
	select {
	case <-drained:
	case <-time.After(drainTimeout):
	}
	p.exit.LastWords = words.String()
}

// ID names the plugin's process.
func (p *Process) ID() ID { return p.id }

// Survey notes the plugin's descendants while their ancestry can still be
// traced. Call it before asking the plugin to exit.
func (p *Process) Survey() { p.tree.survey() }

// Kill ends the plugin without waiting. The rest of its tree follows, as it
// does after any exit.
func (p *Process) Kill() {
	p.tree.survey()
	_ = p.cmd.Process.Kill() // It may have exited already.
}

// Done is closed when the plugin has been reaped and its descendants ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exit waits for Done, and says how the plugin ended.
func (p *Process) Exit() Exit {
	<-p.done
	return p.exit
}

func closeFiles(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // A pipe has nothing to flush.
	}
}

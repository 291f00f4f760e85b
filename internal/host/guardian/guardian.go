// Package guardian keeps leases renewed and closed when their host cannot.
//
//	host ──pipes── guardian ── plugin ── its children
//
// The guardian is the host's own binary, run again in a session of its own. It
// starts the plugins, starts them afresh when they die, and makes the host's
// calls to them, so it learns every answer even if the host dies while a call is
// in flight. Its books hold each lease, folder and command that must not be left
// behind. It renews the leases while the host is suspended. When the host stops
// a plugin, or the host's pipe ends for whatever reason, it sweeps: it closes the
// leases that are left, and ends the plugins.
//
// The host keeps a copy of the books. If the guardian dies, the host starts a
// successor and hands that over.
//
// Each thing has one record on each side of the pipes:
//
//	in the host   in the guardian
//	link          server
//	[Plugin]      served, and its current process
//	[Call]        relay
//	[Lease]       entry
//
// One guardian serves the whole host. It starts when it is first needed, and
// exits when nothing is left to guard. In a program that has not called [Main],
// the same code runs on a goroutine, and so dies with the host.
package guardian

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

// pipesEnv tells a process that it is the guardian, and gives the descriptors
// of its two pipes.
const pipesEnv = "TFLEASE_GUARDIAN"

// complaintTimeout bounds the guardian's wait on a stderr that nobody reads.
const complaintTimeout = time.Second

var enabled atomic.Bool

// Main never returns in the guardian's process. In any other it turns the
// guardian on.
func Main() {
	pipes := os.Getenv(pipesEnv)
	if pipes == "" {
		enabled.Store(true)
		return
	}
	// Caught and not ignored, because plugins would inherit the ignoring.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)
	sigterm := make(chan os.Signal, 1)
	signal.Notify(sigterm, syscall.SIGTERM)
	orders, reports, err := openPipes(pipes)
	if err != nil {
		complain([]string{fmt.Sprintf("%s=%q is for the guardian alone; unset it: %v", pipesEnv, pipes, err)})
		os.Exit(1)
	}
	proc.Adopt()
	go wire.Warm()
	s := newServer(reports)
	s.files = inheritFileSocket()
	go s.watchHost(proc.Identify(os.Getppid()))
	go func() {
		for range sigterm {
			s.noteSIGTERM()
		}
	}()
	if problems := s.serve(orders); len(problems) > 0 {
		complain(problems)
		os.Exit(1)
	}
	os.Exit(0)
}

func openPipes(descriptors string) (orders, reports *os.File, err error) {
	var in, out uintptr
	if _, err := fmt.Sscanf(descriptors, "%d,%d", &in, &out); err != nil {
		return nil, nil, err
	}
	orders, err = inherit(in)
	if err != nil {
		return nil, nil, err
	}
	reports, err = inherit(out)
	return orders, reports, err
}

func complain(problems []string) {
	written := make(chan struct{})
	go func() {
		defer close(written)
		for _, problem := range problems {
			fmt.Fprintln(os.Stderr, "tflease guardian:", problem)
		}
	}()
	select {
	case <-written:
	case <-time.After(complaintTimeout):
	}
}

// A handle controls the guardian's process, or its goroutine.
type handle struct {
	files *fileSocket // nil where files cannot be passed
	wait  func() (status string)
	wake  func()
	kill  func()
}

// launch starts the guardian, which takes over its ends of the pipes.
func launch(orders, reports *os.File) (handle, error) {
	if !enabled.Load() {
		go func() {
			defer closeAll(orders, reports)
			newServer(reports).serve(orders)
		}()
		// The end of its reports shows that it has returned.
		return handle{wait: func() string { return "ended" }, wake: func() {}, kill: func() { closeAll(orders, reports) }}, nil
	}

	defer closeAll(orders, reports)
	path, err := proc.Self()
	if err != nil {
		return handle{}, err
	}
	// The name is kept for programs that choose their main function by it.
	cmd := &exec.Cmd{Path: path, Args: []string{os.Args[0], proc.GuardianArg}}
	if mayShareStderr() {
		cmd.Stderr = os.Stderr
	}
	in, out, err := detach(cmd, orders, reports)
	if err != nil {
		return handle{}, err
	}
	cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%d,%d", pipesEnv, in, out),
		// A binary built with -race would hold up each last Stop by a second.
		"GORACE="+strings.TrimSpace(os.Getenv("GORACE")+" atexit_sleep_ms=0"))
	files, err := startWithFileSocket(cmd)
	if err != nil {
		return handle{}, err
	}
	return handle{
		files: files,
		wait: func() string {
			_ = cmd.Wait() // The state says the same.
			files.close()
			return cmd.ProcessState.String()
		},
		wake: func() { wake(cmd.Process) },
		kill: func() { _ = cmd.Process.Kill() },
	}, nil
}

// mayShareStderr reports whether the guardian can inherit stderr without
// keeping the reader of the host's stdout waiting.
func mayShareStderr() bool {
	stderr, err := os.Stderr.Stat()
	if err != nil {
		return false
	}
	stdout, err := os.Stdout.Stat()
	return err != nil || stderr.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 || !os.SameFile(stdout, stderr)
}

func closeAll(closers ...io.Closer) {
	for _, c := range closers {
		_ = c.Close() // Pipes have nothing to flush, and may be closed twice.
	}
}

package provider

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/core/bound"
	"github.com/tflease/tflease/internal/host/proc"
)

// A host is a process that follows a hostPlan, in a process group of its own.
type host struct {
	journal
	cmd    *exec.Cmd
	stdin  io.Closer
	lines  *bufio.Scanner
	stderr string // a file
	tmp    string // the TMPDIR, which every process of the host's inherits
}

func startHost(t *testing.T, plan hostPlan, adjust ...func(*exec.Cmd)) *host {
	t.Helper()
	h := &host{journal: newJournal(t), cmd: exec.Command(self), stderr: filepath.Join(t.TempDir(), "stderr")}
	h.tmp = must(os.MkdirTemp("/tmp", "host")) //nolint:usetesting // It must be short enough for sockets.
	plan.Journal = h.journal
	h.cmd.Env = append(os.Environ(), hostEnv+"="+string(must(json.Marshal(plan))), "TMPDIR="+h.tmp)
	h.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	h.cmd.Dir = filepath.Dir(h.stderr)
	h.stdin = must(h.cmd.StdinPipe())
	h.lines = bufio.NewScanner(must(h.cmd.StdoutPipe()))
	stderr := must(os.Create(h.stderr))
	h.cmd.Stderr = stderr
	for _, adjust := range adjust {
		adjust(h.cmd)
	}
	must(0, h.cmd.Start())
	must(0, stderr.Close())
	t.Cleanup(func() {
		for _, pid := range h.processes() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		_ = h.cmd.Wait()
		_ = os.RemoveAll(h.tmp)
	})
	return h
}

func (h *host) said() string { return string(must(os.ReadFile(h.stderr))) }

func (h *host) ready(t *testing.T) *host {
	t.Helper()
	for h.lines.Scan() {
		if h.lines.Text() == "ready" {
			return h
		}
	}
	t.Fatalf("the host ended early: %s", h.said())
	return nil
}

func (h *host) kill()                          { must(0, h.cmd.Process.Kill()) }
func (h *host) signalGroup(sig syscall.Signal) { must(0, syscall.Kill(-h.cmd.Process.Pid, sig)) }
func (h *host) proceed()                       { must(0, h.stdin.Close()) }

// processes lists the host, and whatever it has started that is still running.
func (h *host) processes() []int {
	pids := slices.DeleteFunc(h.entries().Only("child").PIDs(), func(pid int) bool { return !proc.Alive(pid) })
	for _, path := range must(filepath.Glob("/proc/[0-9]*")) {
		if pid := must(strconv.Atoi(filepath.Base(path))); h.owns(pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// owns reports whether a running process has the host's environment.
func (h *host) owns(pid int) bool {
	env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return bytes.Contains(env, []byte("TMPDIR="+h.tmp+"\x00"))
}

func (h *host) guardian(t *testing.T) int {
	t.Helper()
	for _, pid := range h.processes() {
		if args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); bytes.Contains(args, []byte("(guardian)")) {
			return pid
		}
	}
	t.Fatal("there is no guardian")
	return 0
}

// wantClean waits until the host has left no file and no process.
func (h *host) wantClean(t *testing.T) {
	t.Helper()
	eventually(t, "all files and processes to go", func() bool {
		return len(must(os.ReadDir(h.tmp))) == 0 && len(h.processes()) == 0
	})
}

// This test is timed, so it is not parallel.
func TestEveryDeathClosesEveryLease(t *testing.T) {
	leases := []hostLease{
		{Name: "child", HCL: `on_open = "setsid_child"`},
		{Name: "bare", HCL: `on_open = "bare_child"`},
	}
	for i := len(leases); i < 100; i++ {
		leases = append(leases, hostLease{Name: fmt.Sprint("l", i)})
		if i%10 == 0 {
			leases[i].HCL, leases[i].Renewals = "renew { rotate = true }", 1+i/50
		}
	}
	for end, die := range map[string]func(*host){
		"panic":         (*host).proceed,
		"exit":          (*host).proceed,
		"fatal":         (*host).proceed,
		"SIGKILL":       (*host).kill,
		"group SIGKILL": func(h *host) { h.signalGroup(syscall.SIGKILL) },
	} {
		t.Run(end, func(t *testing.T) {
			h := startHost(t, hostPlan{Protocol: usualProtocol(t), Leases: leases, Secret: true, End: end}).ready(t)
			if files := must(os.ReadDir(h.tmp)); len(files) != 2 || h.entries().Only("close").PIDs() != nil {
				t.Fatalf("before its death the host has the folders %v, or has closed a lease", files)
			}
			start := time.Now()
			die(h)
			h.wantClean(t)
			took := time.Since(start)
			t.Log("clean after", took)
			if took > 2*time.Second {
				t.Errorf("cleaning up took %v", took)
			}
			said := map[string]string{"panic": "the host panics", "fatal": "fatal error"}[end]
			if err := h.cmd.Wait(); err == nil || !strings.Contains(h.said(), said) {
				t.Errorf("the host did not die as planned: %v: %s", err, h.said())
			}
			var want, got []string
			for i, l := range leases {
				want = append(want, fmt.Sprintf("%s %d:private-%d", l.Name, i+1, l.Renewals))
			}
			for _, e := range h.entries().Only("closed") {
				got = append(got, e.Name+" "+e.Private)
			}
			slices.Sort(want)
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Errorf("closed %q,\nwant %q", got, want)
			}
		})
	}
}

func TestGuardianCloses(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		h := startHost(t, hostPlan{Protocol: protocol, Providers: 2, Leases: []hostLease{
			{Name: "done", Close: "done"},
			{Name: "tunnel"},
			{Name: "login", Provider: 1, HCL: `close { delay = "50ms" }`, DependsOn: []string{"tunnel"}},
			{Name: "loud", HCL: `on_close = "flood"`, DependsOn: []string{"login"}},
			{Name: "loud", Provider: 1, DependsOn: []string{"login"}, Close: "untracked"},
			{Name: "refused", HCL: "close {\noutcome = \"fail\"\nfinal = true\nmessage = \"no\\u001b[2J\"\n}"},
			{Name: "underway", HCL: `close { delay = "1s" }`, Close: "begun"},
		}}).ready(t)
		guardian := h.guardian(t)
		h.await(t, "close", "underway")
		for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM} {
			must(0, syscall.Kill(guardian, sig))
		}
		h.signalGroup(syscall.SIGTERM)
		h.wantClean(t)

		wantClosedInOrder(t, h.journal, "done", "loud", "loud", "login", "tunnel")
		wantPrivates(t, h.journal, "close", "done", "private-0")
		wantPrivates(t, h.journal, "close", "underway", "private-0")
		if said := h.said(); strings.Count(said, "\n") != 1 || !strings.Contains(said, `no\x1b[2J`) || !strings.Contains(said, "fake_lease.refused") {
			t.Errorf("the guardian said %q", said)
		}
	})
}

// Each limit is the only one that could end the clean-up before the test's
// patience does, or before the default limit on one Close.
func TestGuardianIsBounded(t *testing.T) {
	t.Parallel()
	for name, plan := range map[string]hostPlan{
		"one Close":  {Protocol: 5, Close: slack, Shutdown: time.Hour, NoRetries: true},
		"all Closes": {Protocol: 6, Close: time.Hour, Shutdown: 5 * time.Second}, // The tunnel gets the second half.
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broken, stderr, err := os.Pipe()
			must(0, err)
			must(0, broken.Close())
			plan.Providers = 2
			plan.Leases = []hostLease{
				{Name: "tunnel"},
				{Name: "cold", Provider: 1, HCL: `on_close = "freeze"`, DependsOn: []string{"tunnel"}},
			}
			h := startHost(t, plan, func(cmd *exec.Cmd) { cmd.Stderr = stderr }).ready(t)
			must(0, stderr.Close())
			start := time.Now()
			h.kill()
			h.wantClean(t)
			if took := time.Since(start); took >= bound.Close {
				t.Errorf("cleaning up took %v", took)
			}
			wantPrivates(t, h.journal, "closed", "tunnel", "private-0")
		})
	}
}

// A lease that was replaced is open twice under one address.
func TestGuardianClosesEveryGeneration(t *testing.T) {
	t.Parallel()
	token := hostLease{Name: "token", Close: "untracked"}
	login := hostLease{Name: "login", HCL: `close { delay = "20ms" }`, DependsOn: []string{"token"}, Close: "untracked"}
	h := startHost(t, hostPlan{Protocol: 6, Leases: []hostLease{token, login, token, login, token}}).ready(t)
	h.kill()
	h.wantClean(t)
	wantClosedInOrder(t, h.journal, "login", "login", "token", "token", "token")
	if open := h.entries().Unclosed(); len(open) > 0 || h.said() != "" {
		t.Errorf("%v are left open; stderr: %s", open, h.said())
	}
}

func TestGuardianHoldsNoStdout(t *testing.T) {
	onUsualProtocol(t, func(t *testing.T, protocol int) {
		h := startHost(t, hostPlan{Protocol: protocol, Leases: []hostLease{{Name: "hung", HCL: `close { outcome = "hang" }`}}},
			func(cmd *exec.Cmd) { cmd.Stderr = cmd.Stdout }).ready(t)
		guardian := h.guardian(t)
		h.kill()
		if h.lines.Scan() || !proc.Alive(guardian) {
			t.Error("stdout ended only with the guardian")
		}
	})
}

func TestGuardianEndsCommandFirst(t *testing.T) {
	onUsualProtocol(t, func(t *testing.T, protocol int) {
		// A child that was forked after the trap could catch its SIGTERM, and lose it.
		const script = `sleep 60 & trap 'kill $!; sleep 0.1; echo "exit command - pid=$$" >>"$0"; exit' TERM; %s; wait`
		for name, test := range map[string]struct {
			then string
			kill bool
		}{
			"later":   {then: `echo "trap command - pid=$$" >>"$0"`, kill: true},
			"at once": {then: `kill -9 $PPID`},
		} {
			t.Run(name, func(t *testing.T) {
				h := startHost(t, hostPlan{Protocol: protocol, Leases: []hostLease{{Name: "db"}}, Command: []string{"sh", "-c", fmt.Sprintf(script, test.then)}})
				if test.kill {
					h.ready(t).await(t, "trap", "command")
					h.kill()
				}
				h.await(t, "closed", "db")
				h.wantClean(t)
				if last := h.entries()[len(h.entries())-3:]; last[0].Call != "exit" || last[1].Call != "close" {
					t.Errorf("the journal ends with %v", last)
				}
			})
		}
	})
}

func TestNormalEnd(t *testing.T) {
	onUsualProtocol(t, func(t *testing.T, protocol int) {
		for _, unguarded := range []bool{false, true} {
			h := startHost(t, hostPlan{Protocol: protocol, Unguarded: unguarded, Leases: []hostLease{
				{Name: "setsid", HCL: `on_open = "setsid_child"`},
				{Name: "bare", HCL: `on_open = "bare_child"`},
			}}).ready(t)
			h.proceed()
			if err := h.cmd.Wait(); err != nil || h.said() != "" {
				t.Errorf("the host ended with %v: %s", err, h.said())
			}
			if pids, files := h.processes(), must(os.ReadDir(h.tmp)); len(pids)+len(files) > 0 {
				t.Errorf("unguarded = %v: the host left %v and %v", unguarded, pids, files)
			}
			wantPrivates(t, h.journal, "close", "bare", "private-0")
		}
	})
}

func TestUnguardedProviderDiesWithHost(t *testing.T) {
	onUsualProtocol(t, func(t *testing.T, protocol int) {
		h := startHost(t, hostPlan{Protocol: protocol, Unguarded: true}).ready(t)
		if pids := h.processes(); len(pids) != 2 {
			t.Fatalf("processes: %v, want the host and the provider", pids)
		}
		h.kill()
		eventually(t, "the provider to die", func() bool { return len(h.processes()) == 0 })
	})
}

func TestGuardianKilled(t *testing.T) {
	onUsualProtocol(t, func(t *testing.T, protocol int) {
		h := startHost(t, hostPlan{Protocol: protocol, Leases: []hostLease{{Name: "db", HCL: "portable = true\nrenew_after = \"50ms\"\non_open = \"setsid_child\""}}}).ready(t)
		first := h.pids()
		must(0, syscall.Kill(h.guardian(t), syscall.SIGKILL))
		eventually(t, "a fresh process alone to renew", func() bool {
			renewers := h.entries().Only("renewed").PIDs()
			return !slices.ContainsFunc(first, proc.Alive) && slices.ContainsFunc(renewers, proc.Alive)
		})
		defer h.wantClean(t)
		defer func() { wantPrivates(t, h.journal, "closed", "db", "private-0") }()
		h.proceed()
		if err := h.cmd.Wait(); err == nil || !strings.Contains(h.said(), "Guardian lost") || !strings.Contains(h.said(), "signal: killed") {
			t.Errorf("the host ended with %v: %s", err, h.said())
		}
	})
}

func TestGuardianFrozen(t *testing.T) {
	onUsualProtocol(t, func(t *testing.T, protocol int) {
		freeze := func(t *testing.T, lease hostLease) *host {
			h := startHost(t, hostPlan{Protocol: protocol, Stop: 8 * time.Second, Leases: []hostLease{lease}}).ready(t)
			must(0, syscall.Kill(h.guardian(t), syscall.SIGSTOP))
			h.proceed()
			return h
		}
		for name, lease := range map[string]hostLease{"a call continues it": {Name: "db"}, "so does Stop": {Name: "db", Close: "done"}} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				h := freeze(t, lease)
				if err := h.cmd.Wait(); err != nil {
					t.Errorf("the host ended with %v: %s", err, h.said())
				}
				h.wantClean(t)
				wantPrivates(t, h.journal, "closed", "db", "private-0")
			})
		}
	})
}

func TestGuardianClosesDespite(t *testing.T) {
	onUsualProtocol(t, func(t *testing.T, protocol int) {
		run := func(name string, plan hostPlan, before func(*testing.T, *host), adjust ...func(*exec.Cmd)) {
			t.Run(name, func(t *testing.T) {
				plan.Protocol, plan.Leases = protocol, []hostLease{{Name: "db"}}
				h := startHost(t, plan, adjust...).ready(t)
				before(t, h)
				h.kill()
				h.wantClean(t)
				wantPrivates(t, h.journal, "closed", "db", "private-0")
			})
		}
		run("being stopped", hostPlan{}, func(t *testing.T, h *host) {
			must(0, syscall.Kill(h.guardian(t), syscall.SIGSTOP))
		})
		run("an emptied TMPDIR", hostPlan{}, func(t *testing.T, h *host) {
			// The table names the listener, and each connection that it has accepted.
			eventually(t, "the guardian to connect", func() bool {
				return bytes.Count(must(os.ReadFile("/proc/net/unix")), []byte(h.tmp+"/")) == 2
			})
			must(0, os.RemoveAll(filepath.Join(h.tmp, must(os.ReadDir(h.tmp))[0].Name())))
		})
		binary := fmt.Sprint(self, ".", os.Getpid(), ".", protocol)
		must(0, os.Link(self, binary))
		run("a deleted binary", hostPlan{Plugin: self}, func(t *testing.T, _ *host) {
			if os.Remove(binary) == nil {
				t.Error("the host kept its binary")
			}
		}, func(cmd *exec.Cmd) { cmd.Path = binary })
	})
}

package provider

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/host/proc"
)

func (h *host) wantQuietExit(t *testing.T) {
	t.Helper()
	h.proceed()
	if err := h.cmd.Wait(); err != nil || h.said() != "" {
		t.Errorf("the host ended with %v: %s", err, h.said())
	}
	h.wantClean(t)
}

func TestClosesOutlastAnOutage(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*host){"exit": (*host).proceed, "SIGKILL": (*host).kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Six failures take about 8 s, which is longer than Stop waits.
			h := startHost(t, hostPlan{Protocol: 6, Leases: []hostLease{{Name: "db", HCL: "close_failures = 6", Close: "untracked"}}}).ready(t)
			end(h)
			h.wantClean(t)
			wantPrivates(t, h.journal, "closed", "db", "private-0")
		})
	}
}

func TestSuspendedHostKeepsItsLeases(t *testing.T) {
	t.Parallel()
	h := startHost(t, hostPlan{Protocol: 6, Leases: []hostLease{{Name: "db", HCL: `
		renew_after   = "500ms"
		expires_after = "7s"
		renew { rotate = true }`}}}).ready(t)
	h.signalGroup(syscall.SIGSTOP)
	renewals := func() int { return len(h.privates("renewed", "db")) }
	before := renewals()
	eventually(t, "renewals beyond the expiry that the host knows", func() bool { return renewals() > before+16 })
	h.signalGroup(syscall.SIGCONT)
	before = renewals()
	eventually(t, "the host to renew again", func() bool { return renewals() > before+5 })
	h.wantQuietExit(t)
	if entries := h.entries(); len(entries.Unclosed())+len(entries.Stale()) > 0 {
		t.Errorf("it is open, or was closed with stale private data: %v", entries)
	}
}

func TestWokenHostGetsTheGuardiansRenewal(t *testing.T) {
	t.Parallel()
	h := startHost(t, hostPlan{Protocol: 6, Leases: []hostLease{{Name: "db", HCL: `
		renew_after = "1s"
		renew { renew_after = "1h" }
		renew { outcome = "fail" }`}}}).ready(t)
	h.signalGroup(syscall.SIGSTOP)
	h.await(t, "renewed", "db")
	h.signalGroup(syscall.SIGCONT)
	time.Sleep(time.Second) // for the Renew that the host finds overdue
	h.wantQuietExit(t)
	wantPrivates(t, h.journal, "renew", "db", "private-0")
}

func TestSIGTERM(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		toGuardianToo bool
		hcl           string
	}{
		"to the whole run":          {toGuardianToo: true},
		"that the provider catches": {toGuardianToo: true, hcl: `on_open = "catch_sigterm"`},
		"to the provider alone":     {},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := startHost(t, hostPlan{Protocol: 6, Leases: []hostLease{{Name: "db", HCL: "portable = true\n" + test.hcl}}}).ready(t)
			provider, guardian := h.pids()[0], h.guardian(t)
			must(0, syscall.Kill(provider, syscall.SIGTERM))
			if test.toGuardianToo {
				must(0, syscall.Kill(guardian, syscall.SIGTERM))
			}
			eventually(t, "the provider to end", func() bool { return !proc.Alive(provider) })
			h.proceed()
			h.wantClean(t)
			wantPrivates(t, h.journal, "closed", "db", "private-0")
			if said := h.said(); strings.Contains(said, "signal: terminated") == test.toGuardianToo || strings.Contains(said, "exit status") || strings.Contains(said, "SIGTERM") {
				t.Errorf("the host said: %s", said)
			}
		})
	}
}

func TestGuardianHidesWhatTheHostHides(t *testing.T) {
	t.Parallel()
	for name, successor := range map[string]bool{"first": false, "successor": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// A fresh process says the same, since the lease is not portable.
			lease := hostLease{Name: "db", HCL: "renew_after = \"50ms\"\nclose {\noutcome = \"fail\"\nmessage = \"No such lease\"\n}"}
			h := startHost(t, hostPlan{Protocol: 6, NoRetries: true, Hidden: "such", Leases: []hostLease{lease}}).ready(t)
			if successor {
				must(0, syscall.Kill(h.guardian(t), syscall.SIGKILL))
				eventually(t, "a fresh process", func() bool { return len(h.entries().Only("configure")) == 2 })
			}
			h.kill()
			h.wantClean(t)
			if said := h.said(); !strings.Contains(said, "No (sensitive value) lease") {
				t.Errorf("the guardian said %q", said)
			}
		})
	}
}

func TestNestedHostsBothClose(t *testing.T) {
	t.Parallel()
	inner := &hostPlan{Protocol: 6, Journal: newJournal(t), Secret: true, End: "never", Leases: []hostLease{{Name: "inner", HCL: `close { delay = "1s" }`}}}
	h := startHost(t, hostPlan{
		Protocol: 6, Leases: []hostLease{{Name: "outer"}},
		Command: []string{self}, Inner: inner, KillAfter: 100 * time.Millisecond,
	}).ready(t)
	eventually(t, "the inner host to ignore SIGTERM", func() bool {
		_, err := os.Stat(filepath.Join(h.cmd.Dir, "stubborn"))
		return err == nil
	})
	h.kill()
	h.await(t, "close", "outer")
	wantPrivates(t, inner.Journal, "closed", "inner", "private-0")
	h.wantClean(t)
}

func TestGuardianDrainsThePipeOfACommand(t *testing.T) {
	t.Parallel()
	// The handler writes more than a pipe holds.
	const script = `sleep 60 & trap 'head -c 1000000 /dev/zero && echo "exit command - pid=$$" >>"$0"; exit' TERM
		echo "trap command - pid=$$" >>"$0"; wait`
	h := startHost(t, hostPlan{Protocol: 6, Drain: true, Command: []string{"sh", "-c", script}}).ready(t)
	h.await(t, "trap", "command")
	h.kill()
	h.wantClean(t)
	wantPrivates(t, h.journal, "exit", "command", "")
}

// The host is its own provider here, as the command is for the built-in one.
func TestOwnBinaryChangesDuringTheRun(t *testing.T) {
	t.Parallel()
	for _, change := range []string{"deleted", "upgraded"} {
		t.Run(change, func(t *testing.T) {
			t.Parallel()
			binary := fmt.Sprint(self, ".", os.Getpid(), ".", change)
			must(0, os.Link(self, binary))
			h := startHost(t, hostPlan{Protocol: 6, Leases: []hostLease{{Name: "db", HCL: "portable = true\nrenew_after = \"50ms\""}}},
				func(cmd *exec.Cmd) { cmd.Path = binary }).ready(t)
			must(0, os.Remove(binary))
			if change == "upgraded" {
				must(0, os.Symlink(must(exec.LookPath("false")), binary))
				defer func() { must(0, os.Remove(binary)) }()
			}
			for _, victim := range []func() int{func() int { return h.pids()[0] }, func() int { return h.guardian(t) }} {
				earlier := h.pids()
				must(0, syscall.Kill(victim(), syscall.SIGKILL))
				eventually(t, "a fresh process to renew", func() bool {
					return slices.ContainsFunc(h.entries().Only("renewed").PIDs(), func(pid int) bool { return !slices.Contains(earlier, pid) })
				})
			}
			h.kill()
			h.wantClean(t)
			wantPrivates(t, h.journal, "closed", "db", "private-0")
		})
	}
}

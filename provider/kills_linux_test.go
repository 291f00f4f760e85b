package provider

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/host/proc"
)

func TestKillsAtRandom(t *testing.T) { killAtRandom(t, 4) }

// killAtRandom kills hosts anywhere from their start to their normal end. The
// seed picks a line of the host's and a delay after it, so that the moments are
// spread alike on a fast machine and a slow one.
func killAtRandom(t *testing.T, kills int) {
	t.Parallel()
	var leases []hostLease
	for i := range 8 {
		leases = append(leases, hostLease{Name: fmt.Sprint("l", i), HCL: "renew { rotate = true }\nclose { delay = \"2ms\" }", Renewals: i % 2})
	}
	for seed := range kills {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			h := startHost(t, hostPlan{Protocol: 5 + seed%2, Leases: leases})
			h.proceed()
			lines, within := 1+random.IntN(len(leases)+1), 5*time.Millisecond
			if random.IntN(3) == 0 {
				lines, within = 0, 100*time.Millisecond // while the guardian and the provider start
			}
			for lines > 0 && h.lines.Scan() {
				lines--
			}
			time.Sleep(time.Duration(random.Int64N(int64(within))))
			h.signalGroup(syscall.SIGKILL)
			h.wantClean(t)
			for _, e := range h.entries().Unclosed() {
				t.Errorf("%s is left open", e.Name)
			}
			if said := h.said(); said != "" {
				t.Errorf("stderr: %s", said)
			}
		})
	}
}

func TestKillsInFlight(t *testing.T) { killInFlight(t, 3) }

// killInFlight kills a busy host, its provider or its guardian while leases are
// being opened, renewed and closed. The seed picks the victim, a line of the
// journal, and a delay after it.
func killInFlight(t *testing.T, kills int) {
	t.Parallel()
	// The third Renew asks for no other soon. On a busy machine its time would be
	// the third to have passed on arrival, and the host would warn of that.
	var renewals string
	for _, next := range []string{"5ms", "5ms", "1h"} {
		renewals += fmt.Sprintf(`
			renew {
				delay          = "10ms"
				ignore_context = true
				rotate         = true
				renew_after    = %q
			}`, next)
	}
	var leases []hostLease
	for i := range 6 {
		// The first leases are renewed while the last are opened. Each closes before the one two before it.
		l := hostLease{Name: fmt.Sprint("l", i), HCL: fmt.Sprintf(`
			portable    = true
			renew_after = "5ms"
			open {
				delay          = "%dms"
				ignore_context = true
			}
			close { delay = "10ms" }`, 5+9*i) + renewals}
		if i >= 2 {
			l.DependsOn = []string{fmt.Sprint("l", i-2)}
		}
		leases = append(leases, l)
	}
	for seed := range kills {
		victim := []string{"host", "provider", "guardian", "host", "provider"}[seed%5]
		t.Run(fmt.Sprint("seed", seed, "_", victim), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 1))
			h := startHost(t, hostPlan{Protocol: 5 + seed%2, Leases: leases, Busy: true})
			eventually(t, "the provider", func() bool { return len(h.entries()) > 0 })
			provider := h.entries()[0].PID
			target := proc.Identify(map[string]int{"host": h.cmd.Process.Pid, "provider": provider, "guardian": parentOf(provider)}[victim])

			// The journal of a run that is left alone has about 60 lines.
			lines := 2 + random.IntN(60)
			eventually(t, "the moment", func() bool { return len(h.entries()) >= lines || len(h.entries().Only("closed")) >= len(leases)-1 })
			time.Sleep(time.Duration(random.Int64N(int64(5 * time.Millisecond))))
			if h.owns(target.PID) {
				target.Signal(os.Kill)
			}
			h.wantClean(t)

			journal, said := h.entries(), h.said()
			for _, e := range journal.Unclosed() {
				if victim == "host" || !regexp.MustCompile(`(?m)^ephemeral.fake_lease.`+e.Name+`: .*never answered this Open`).MatchString(said) {
					t.Errorf("%s is left open; stderr: %s", e.Name, said)
				}
			}
			if stale := journal.Stale(); victim == "host" && (len(stale) > 0 || said != "") {
				t.Errorf("closed with stale private data: %v; stderr: %s", stale, said)
			}
			t.Logf("granted=%d named=%d lines=%d", len(journal.Only("open")), len(journal.Unclosed()), len(journal))
		})
	}
}

// parentOf returns zero for a process that has ended.
func parentOf(pid int) (parent int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if found := regexp.MustCompile(`PPid:\s*(\d+)`).FindSubmatch(status); found != nil {
		_, _ = fmt.Sscan(string(found[1]), &parent)
	}
	return parent
}

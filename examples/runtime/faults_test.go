//go:build unix

package main

import (
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const succeeded, failed = "exit status 0", "exit status 1"

func TestOnlyTheAdapterImportsTflease(t *testing.T) {
	files, _ := filepath.Glob("*.go")
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, i := range file.Imports {
			ours := strings.Contains(i.Path.Value, "/tflease/") && !strings.Contains(i.Path.Value, "/examples/")
			if ours && name != "adapter.go" && !strings.HasSuffix(name, "_test.go") {
				t.Errorf("%s imports %s", name, i.Path.Value)
			}
		}
	}
}

func TestSampleConfiguration(t *testing.T) {
	config, err := os.ReadFile("main.hcl")
	if err != nil {
		t.Fatal(err)
	}
	j := launch(t, string(config)).finish(succeeded)
	closedAll(t, j, 3)
	closedInOrder(t, j, "login1", "tunnel")
}

func TestRenewFailsOrWarns(t *testing.T) {
	p := launch(t, hold("5s", "", `
		renew_after = "50ms"
		renew {
			outcome = "fail"
			message = "503 from the back end"
		}
		renew { warning = "Nearly over" }`))
	closedAll(t, p.finish(succeeded, "Warning: 503 from the back end\n  with ephemeral.fake_lease.db\n  on main.hcl", "Warning: Nearly over"), 1)
}

func TestRenewFailsFinally(t *testing.T) {
	p := launch(t, hold("4s", "", `
		renew_after = "-1s"
		renew {
			outcome = "fail"
			message = "Permission denied"
			final   = true
		}`))
	closedAll(t, p.finish(failed, "Error: Ephemeral resource has expired", "Error: Permission denied"), 1)
}

func TestRenewTimeIsAlwaysPast(t *testing.T) {
	j := launch(t, hold("4s", "", `renew_after = "-1s"`)).finish(succeeded, "Warning: Renewal time in the past")
	closedAll(t, j, 1)
	if n := len(j.only("renew")); n > 10 {
		t.Errorf("%d renewals in 4 s", n)
	}
}

func TestRenewChangesThePrivateData(t *testing.T) {
	// After three slow answers, 50 ms would earn the warning about times in the past.
	j := launch(t, hold("4s", "", `
		renew_after = "50ms"
		renew { rotate = true }
		renew { rotate = true }
		renew {
			rotate      = true
			renew_after = "1h"
		}`)).finish(succeeded)
	closedAll(t, j, 1)
	if closed := j.only("closed"); len(closed) != 1 || strings.HasSuffix(closed[0].private, "private-0") {
		t.Errorf("Close did not get new private data: %v", j)
	}
}

func TestChildKeepsStderrOpen(t *testing.T) {
	j := launch(t, hold("0s", "", `on_open = "child"`)).finish(succeeded)
	closedAll(t, j, 1)
	if len(j.only("child")) != 1 {
		t.Errorf("no child was started: %v", j)
	}
}

func TestOpenChangesAConfiguredValue(t *testing.T) {
	closedAll(t, launch(t, hold("0s", "", `result = "changed"`)).finish(failed, "changed the configured value"), 1)
}

func TestLaterOpenFails(t *testing.T) {
	p := launch(t, hold("0s", "", `
		input = ephemeral.fake_lease.earlier.secret
		open { outcome = "fail" }`)+`ephemeral "fake_lease" "earlier" {}`)
	closedAll(t, p.finish(failed, "Error: Scripted failure\n  with ephemeral.fake_lease.db"), 1)
}

// throughTunnel has the provider of the lease "db" configured from a lease of another provider.
func throughTunnel(duration string) string {
	return hold(duration, "token = ephemeral.fake_lease.tunnel.secret", `close { delay = "300ms" }`) + `
		provider "ssh" { source = "terraform-provider-fake" }
		ephemeral "fake_lease" "tunnel" {
			provider = "ssh"
			name     = "tunnel"
		}`
}

func TestLeaseOpenedThroughAnother(t *testing.T) {
	j := launch(t, throughTunnel("0s")).finish(succeeded)
	closedAll(t, j, 2)
	closedInOrder(t, j, "db", "tunnel")
}

func TestSignals(t *testing.T) {
	for _, tc := range []struct {
		signal  syscall.Signal
		toGroup bool
		end     string
	}{
		{syscall.SIGINT, false, failed},
		{syscall.SIGINT, true, failed},
		{syscall.SIGTERM, true, failed},
		{syscall.SIGHUP, true, failed},
		{syscall.SIGABRT, false, "exit status 2"},
		{syscall.SIGKILL, false, "signal: killed"},
	} {
		t.Run(tc.signal.String(), func(t *testing.T) {
			p := launch(t, throughTunnel("1h"))
			p.awaitJob()
			pid := p.cmd.Process.Pid
			if tc.toGroup {
				pid = -pid
			}
			p.signal(pid, tc.signal)
			j := p.finish(tc.end)
			closedAll(t, j, 2)
			closedInOrder(t, j, "db", "tunnel")
		})
	}
}

func TestBackendTakesTwelveAtOnce(t *testing.T) {
	j := launch(t, hold("0s", "throttle = 12", "count = 50\nclose { delay = \"300ms\" }")).finish(succeeded, "Warning: 429")
	closedAll(t, j, 50)
}

func TestCloseFailsOnce(t *testing.T) {
	closedAll(t, launch(t, hold("0s", "", "close_failures = 1")).finish(succeeded, "Warning: 503"), 1)
}

func TestProviderIsKilled(t *testing.T) {
	p := launch(t, hold("8s", "", "portable = true\nrenew_after = \"100ms\""))
	p.awaitJob()
	first := p.journal().only("open")[0].pid
	p.signal(first, syscall.SIGKILL)
	j := p.finish(failed, "signal: killed")
	closedAll(t, j, 1)
	if renewed := j.only("renewed"); len(renewed) == 0 || renewed[len(renewed)-1].pid == first || strings.Contains(p.stderr.String(), "has expired") {
		t.Errorf("no fresh process kept the lease: %v\n%s", j, &p.stderr)
	}
}

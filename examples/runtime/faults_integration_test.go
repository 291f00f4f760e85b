//go:build integration && unix

package main

import (
	"strings"
	"sync"
	"syscall"
	"testing"
)

// These faults take up to the default time limits, so all run at once, whatever -parallel says.
func TestIntegrationSlowFaults(t *testing.T) {
	var running sync.WaitGroup
	defer running.Wait()
	for name, test := range map[string]func(*testing.T){
		"Renew hangs": func(t *testing.T) {
			p := start(t, hold("1s", "", "renew_after = \"-1s\"\nrenew { outcome = \"hang\" }"))
			closedAll(t, p.finish(succeeded, "Warning: Renewal still running at close"), 1)
		},
		"Close hangs": func(t *testing.T) {
			p := start(t, hold("0s", "", `
				input = ephemeral.fake_lease.other.secret
				close { outcome = "hang" }`)+`ephemeral "fake_lease" "other" {}`)
			j := p.finish(failed, "Error: Close timed out\n  with ephemeral.fake_lease.db")
			if left := j.unclosed(); len(left) != 1 || left["db"] == "" || strings.Contains(p.stderr.String(), "fake_lease.other") {
				t.Errorf("want only db left open, and reported: %v\n%s", j, &p.stderr)
			}
		},
		"the provider freezes as the job ends": func(t *testing.T) {
			p := start(t, hold("0s", "", "portable = true\non_close = \"freeze\""))
			closedAll(t, p.finish(failed, "ephemeral.fake_lease.db"), 1)
		},
		"the provider is frozen at an interrupt": func(t *testing.T) {
			p := start(t, hold("1h", "", "portable = true"))
			p.awaitJob()
			p.signal(p.journal().only("open")[0].pid, syscall.SIGSTOP)
			p.signal(p.cmd.Process.Pid, syscall.SIGINT)
			closedAll(t, p.finish(failed, "Interrupted"), 1)
		},
		"the back end takes one Close at a time": func(t *testing.T) {
			j := start(t, hold("0s", "queue = true", "count = 150\nclose { delay = \"100ms\" }")).finish(succeeded, "Warning: ")
			closedAll(t, j, 150)
		},
	} {
		running.Go(func() { t.Run(name, test) })
	}
}

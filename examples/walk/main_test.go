package main

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// walked runs src on virtual time, and interrupts it after the given time.
func walked(t *testing.T, src string, interrupt time.Duration) (output string, took time.Duration) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), interrupt)
		defer cancel()
		var out strings.Builder
		start := time.Now()
		run(ctx, []byte(src), &out)
		output, took = out.String(), time.Since(start)
		time.Sleep(time.Hour) // let the abandoned Close return
	})
	return output, took
}

func inOrder(t *testing.T, output string, parts ...string) {
	t.Helper()
	rest := output
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", part, output)
		}
	}
}

func TestDemonstration(t *testing.T) {
	output, took := walked(t, string(config), time.Minute)
	inOrder(t, output,
		"ephemeral.tunnel.bastion: opened", "ephemeral.login.db: opened", "job.migrate: running",
		"ephemeral.login.db: renewed", "ephemeral.token.cache: lost", "job.verify: running", "ephemeral.login.db: renewed",
		"ephemeral.login.db: closed", "ephemeral.tunnel.bastion: closed", "ephemeral.tunnel.metrics: not closed",
		"Error: Lease is no longer live", "uses  = [job.verify, ephemeral.token.cache.id]",
		"Error: Renewal refused", "max_renewals = 1",
		"Error: ", `ephemeral "tunnel" "metrics" {`,
	)
	inOrder(t, output, "ephemeral.token.cache: closed")
	if errors := strings.Count(output, "Error: "); errors != 3 || strings.Contains(output, "job.warm_cache: running") {
		t.Errorf("want 3 errors, and the last job not run:\n%s", output)
	}
	if want := 2600 * time.Millisecond; took != want { // two jobs and the bound on closing
		t.Errorf("the walk took %v, want %v", took, want)
	}
}

func TestInterruptClosesWhatIsOpen(t *testing.T) {
	output, _ := walked(t, string(config), 100*time.Millisecond)
	inOrder(t, output, "ephemeral.login.db: closed", "ephemeral.tunnel.bastion: closed", "Error: Interrupted")
}

func TestBadConfiguration(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`host        = "db.internal"`, `host = ephemeral.login.db.id`, "Error: Cycle"},
		{"ephemeral.tunnel.bastion.id", "ephemeral.tunnel.nope.id", "Error: Unknown reference"},
		{"500ms", "soon", "Error: Invalid duration"},
		{`job "verify" {`, `job "verify" {{`, "on main.hcl line"},
	} {
		output, _ := walked(t, strings.Replace(string(config), c.old, c.new, 1), time.Minute)
		inOrder(t, output, c.want)
		if strings.Count(output, ": opened") != strings.Count(output, ": closed") {
			t.Errorf("a lease was left open:\n%s", output)
		}
	}
}

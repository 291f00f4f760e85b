package run

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/fakeprovider"
)

func TestGenerationsLost(t *testing.T) {
	type leases = []ephemeral.LeaseStatus
	const old = ephemeral.LeaseOld
	past, future, failure := time.Now().Add(-time.Hour), time.Now().Add(time.Hour), new(hcl.Diagnostic)
	successor := ephemeral.LeaseStatus{Generation: 2}
	g := Generations{{}: 1}
	for name, test := range map[string]struct {
		leases leases
		want   bool
	}{
		"live":              {leases{{Generation: 1}}, false},
		"after one expired": {leases{{State: old, ExpiresAt: past}, {Generation: 1}}, false},
		"old":               {leases{{Generation: 1, State: old, ExpiresAt: future}, successor}, false},
		"old, and retrying": {leases{{Generation: 1, State: old, LastError: failure, RenewAt: future}, successor}, false},
		"lost":              {leases{{Generation: 1, State: ephemeral.LeaseLost}}, true},
		"old, and given up": {leases{{Generation: 1, State: old, LastError: failure, ExpiresAt: future}, successor}, true},
		"old, and expired":  {leases{{Generation: 1, State: old, ExpiresAt: past}, successor}, true},
		"closing":           {leases{{Generation: 1, State: ephemeral.LeaseClosing}, successor}, true},
		"closed":            {leases{{State: old}, successor}, true},
	} {
		if _, got := g.Lost(test.leases); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestGenerationsAreThoseThatWereRead(t *testing.T) {
	t.Parallel()
	const src = `
		ephemeral "fake_lease" "token" {
		  name    = "token"
		  on_open = fileexists("slow") ? "gate" : null
		}
		provider "fake" { alias = "other" }
		ephemeral "fake_lease" "login" {
		  provider = fake.other
		  name     = "login-${ephemeral.fake_lease.token.id}"
		}
	`
	const login = "ephemeral.fake_lease.login.name"
	token, _ := addrs.ParseAbsResourceInstance("ephemeral.fake_lease.token")
	for name, test := range map[string]struct {
		expr, first, want string
		targets           []string
		generation        int
	}{
		"read":     {`"token-${ephemeral.fake_lease.token.id}"`, "token-1", "token-2", nil, 1},
		"not read": {login, "login-1", "login-1", nil, 0},
		"a target": {login, "login-1", "login-1", []string{token.String()}, 1},
	} {
		r := openReplacing(t, src, test.expr, test.first, func(req *Request) { req.Targets = test.targets })
		rewrite(t, r.dir, "slow", "")
		r.ageToken()
		r.await(func() bool { return len(r.journalSoFar().Only("gated")) > 0 })
		s, diags := r.snapshotAfter(t.Context(), func() { // the successor arrives in the turn
			if err := fakeprovider.OpenGate(filepath.Join(r.dir, "journal"), "token"); err != nil {
				t.Fatal(err)
			}
			r.await(func() bool { return r.currentGenerations()[token] == 1 })
		})
		r.wantNone(diags)
		r.wantValue(s.Values, test.want)
		if s.Generations[token] != test.generation {
			t.Errorf("%s: from generation %d, want %d", name, s.Generations[token], test.generation)
		}
		if current, _ := r.tracker.InstanceValue(token); len(s.Targets) != len(test.targets) || test.targets != nil && !s.Targets[0].RawEquals(current) {
			t.Errorf("%s: the targets are %#v", name, s.Targets)
		}
	}
}

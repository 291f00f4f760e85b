package run

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tflease/tflease/internal/leaf/redact"
)

// throughEverything passes a lease's id through a module, a provider's
// configuration and a data source, to another lease.
const throughEverything = `
	ephemeral "fake_lease" "token" { name = "token" }
	module "m" {
	  source = "./m"
	  id     = ephemeral.fake_lease.token.id
	}
	provider "fake" {
	  alias = "in"
	  token = module.m.token
	}
	data "fake_echo" "steady" { name = "steady" }
	data "fake_echo" "token" {
	  provider = fake.in
	  name     = "token"
	}
	ephemeral "fake_lease" "db" {
	  provider = fake.in
	  name     = "db"
	  input    = [data.fake_echo.token.provider_token, data.fake_echo.steady.name]
	}
-- m/main.tf --
	variable "id" { ephemeral = true }
	locals { token = "token-${var.id}-of-login" }
	output "token" {
	  value     = local.token
	  ephemeral = true
	}
`

func TestReopenUsesCurrentValues(t *testing.T) {
	t.Parallel()
	r := openReplacing(t, throughEverything,
		`"${ephemeral.fake_lease.db.provider_token} ${ephemeral.fake_lease.db.output[0]}"`, "token-1-of-login token-1-of-login", nil)
	for n := 2; n <= 3; n++ {
		r.ageToken()
		r.wantNone(r.next(fmt.Sprintf("token-%d-of-login token-%[1]d-of-login", n)).Release(t.Context()))
	}
	r.wantNone(r.Close(t.Context()))
	// The secrets of a generation that has passed are dropped.
	r.awaitProcesses(0)
	if got := r.Scrub("token-2-of-login token-3-of-login"); got != "token-2-of-login "+redact.Placeholder {
		t.Errorf("scrubbing gives %q", got)
	}
	if reads := r.journal().Names("read"); !slices.Equal(slices.Sorted(slices.Values(reads)), []string{"steady", "token", "token", "token"}) {
		t.Errorf("read %q", reads)
	}
}

func TestSuccessorCountsOnceTheTrackerHasIt(t *testing.T) {
	t.Parallel()
	r := openReplacing(t, `ephemeral "fake_lease" "token" {}`, "ephemeral.fake_lease.token.id", "1", nil)
	for _, b := range r.blocks {
		successor, diags := r.reopen(t.Context(), b, 0)
		r.wantNone(diags)
		snapshot, diags := r.Snapshot(t.Context())
		r.wantNone(diags)
		r.wantValue(snapshot.Values, "1")
		r.wantNone(successor.Impl.Close(t.Context(), successor.Private))
	}
	r.wantNone(r.Close(t.Context()))
	r.journal()
}

func TestProbe(t *testing.T) {
	t.Parallel()
	req, journal := withFake(t, `
		ephemeral "fake_lease" "login" { name = "login" }
		ephemeral "fake_lease" "other" { name = "other" }
		ephemeral "fake_lease" "db" {
		  for_each = toset(["a", "b"])
		  name     = each.key
		  input    = ephemeral.fake_lease.login.id
		}
		ephemeral "fake_lease" "after" { input = ephemeral.fake_lease.db["b"].id }
		output "NAME" {
		  value     = ephemeral.fake_lease.db["b"].name
		  ephemeral = true
		}
		output "OTHER" {
		  value     = ephemeral.fake_lease.other.id
		  ephemeral = true
		}
	`, `ephemeral.fake_lease.db["b"].id`)
	req.Probe = `ephemeral.fake_lease.db["b"]`
	e, _ := Load(req)
	defer e.Close(t.Context()) //nolint:errcheck // for a test that ends early
	others := -1
	probe, diags := e.Probe(t.Context(), func(n int) { others = n })
	if len(diags) > 0 || others != 1 || probe.Addr.String() != req.Probe {
		t.Fatalf("got %v, %v and %d other leases", probe, diags, others)
	}
	on, diags := probe.Fresh(t.Context())
	for i := 1; i <= 2 && len(diags) == 0; i++ {
		reg, opened := probe.Open(t.Context(), on)
		if len(opened) > 0 {
			t.Fatal(opened)
		}
		values, evaluated := probe.Values(t.Context(), reg.Value)
		if got, want := shown(t, values), fmt.Sprintf("NAME=\"b\"\nX=\"%d\"\n", i); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		diags = append(evaluated, reg.Impl.Close(t.Context(), reg.Private)...)
	}
	diags = append(diags, e.Close(t.Context())...)
	if len(diags) > 0 {
		t.Error(diags)
	}
	if got := strings.Join(journal().Names("open"), " "); got != "login b b" {
		t.Errorf("opened %s", got)
	}

	for want, change := range map[string]func(*Request){
		"which is opened from ephemeral.fake_lease.db": func(r *Request) { r.Exports = export("ephemeral.fake_lease.after.id") },
		"has no instance at this address":              func(r *Request) { r.Probe = `ephemeral.fake_lease.db["c"]` },
	} {
		req := req
		change(&req)
		e, diags := Load(req)
		if !diags.HasErrors() {
			_, diags = e.Probe(t.Context(), func(int) {})
		}
		wantAll(t, printed(t, e, append(diags, e.Close(t.Context())...)), want)
	}
}

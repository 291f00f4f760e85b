package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// throughEverything passes a login's id through a module, a provider's
// configuration and a data source, to another lease.
const throughEverything = `
	ephemeral "fake_lease" "login" { name = "login" }
	module "m" {
	  source = "./m"
	  id     = ephemeral.fake_lease.login.id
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

// successor opens one for the first instance of a block, as the tracker would
// ask for it.
func successor(t *testing.T, e *Engine, name string) *lease {
	t.Helper()
	block := e.graph.block(e.cfg, addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: "fake_lease", Name: name})
	l, diags := e.reopen(t.Context(), instance{block: block, addr: e.current.opened[block].block.addr(0)})
	if len(diags) > 0 {
		t.Fatal(diags)
	}
	return l
}

// takeOver puts a successor in its predecessor's place.
func takeOver(t *testing.T, e *Engine, l *lease) {
	t.Helper()
	diags := e.tracker.CloseInstances(t.Context(), l.addr.ConfigResource())
	if diags = append(diags, e.tracker.RegisterInstance(context.WithoutCancel(t.Context()), l.addr, l.registration)...); len(diags) > 0 {
		t.Fatal(diags)
	}
}

func TestReopenUsesCurrentValues(t *testing.T) {
	t.Parallel()
	req, journal := withFake(t, throughEverything, "[ephemeral.fake_lease.db.provider_token, ephemeral.fake_lease.db.output[0]]")
	e, _ := Load(req)
	defer e.Close(t.Context()) //nolint:errcheck // for a test that ends early
	if _, diags := e.Open(t.Context()); len(diags) > 0 {
		t.Fatal(diags)
	}
	wantToken := func(n int) {
		t.Helper()
		values, diags := e.Values(t.Context())
		wantAll(t, shown(t, values)+printed(t, e, diags), fmt.Sprintf(`X=["token-%d-of-login","token-%[1]d-of-login"]`, n))
	}

	// A successor counts only once the tracker has it.
	login := successor(t, e, "login")
	first := successor(t, e, "db")
	takeOver(t, e, first)
	wantToken(1)
	release := first.process.hold()

	takeOver(t, e, login)
	wantToken(1)
	second := successor(t, e, "db")
	if second.process == first.process || first.process.ended() {
		t.Error("a new configuration needs a new process, and the old lease its own")
	}
	takeOver(t, e, second)
	wantToken(2)
	release()
	<-first.process.provider.Done()

	// The secrets of a generation that has passed are dropped.
	takeOver(t, e, successor(t, e, "login"))
	takeOver(t, e, successor(t, e, "db"))
	wantToken(3)
	second.forget()
	if diags := e.Close(t.Context()); len(diags) > 0 {
		t.Error(diags)
	}
	if got := e.Scrub("token-2-of-login token-3-of-login"); got != "token-2-of-login "+redact.Placeholder {
		t.Errorf("scrubbing gives %q", got)
	}
	if reads := journal().Names("read"); !slices.Equal(slices.Sorted(slices.Values(reads)), []string{"steady", "token", "token", "token"}) {
		t.Errorf("read %q", reads)
	}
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
	if diags = append(diags, e.Close(t.Context())...); len(diags) > 0 {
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
		e, _ := Load(req)
		_, diags := e.Probe(t.Context(), func(int) {})
		wantAll(t, printed(t, e, append(diags, e.Close(t.Context())...)), want)
	}
}

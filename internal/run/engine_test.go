package run

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/leaf/diag"
)

func TestIndependentBlocksOpenTogether(t *testing.T) {
	t.Parallel()
	req, journal := withFake(t, `
		ephemeral "fake_lease" "a" { count = 2 }
		ephemeral "fake_lease" "b" {}
	`, "length([ephemeral.fake_lease.a, ephemeral.fake_lease.b])")
	var together sync.WaitGroup
	together.Add(3)
	req.Hooks.Start = func(addrs.AbsResourceInstance) {
		together.Done()
		together.Wait() // for ever, if they take turns
	}
	wantAll(t, opened(t, req), "X=2")
	if got := journal().Names("open"); len(got) != 3 {
		t.Errorf("opened %v", got)
	}
}

func TestParallelismOfOne(t *testing.T) {
	t.Parallel()
	req, journal := withFake(t, `
		ephemeral "fake_lease" "a" {
		  count = 3
		  open { delay = "10ms" }
		}
		ephemeral "fake_lease" "b" { count = 3 }
	`, "length([ephemeral.fake_lease.a, ephemeral.fake_lease.b])")
	req.Parallelism = 1
	wantAll(t, opened(t, req), "X=2")
	var calls []string
	for _, entry := range journal() {
		if strings.HasPrefix(entry.Call, "open") {
			calls = append(calls, entry.Call)
		}
	}
	if want := slices.Repeat([]string{"opening", "open"}, 6); !slices.Equal(calls, want) {
		t.Errorf("got %v, want %v", calls, want)
	}
}

// The lease is lost after a local value has read it, while the gate opens.
func TestLostLeaseIsNotRead(t *testing.T) {
	t.Parallel()
	for name, expr := range map[string]string{
		"by a block":  "ephemeral.fake_lease.reader.id",
		"by a result": "[local.secret, ephemeral.fake_lease.gate.id]",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			req, journal := withFake(t, `
				ephemeral "fake_lease" "frail" {
				  name        = "frail"
				  renew_after = "200ms"
				  renew { outcome = "fail" }
				}
				locals { secret = ephemeral.fake_lease.frail.secret }
				ephemeral "fake_lease" "gate" { name = "gate" }
				ephemeral "fake_lease" "reader" {
				  name  = "reader"
				  input = [local.secret, ephemeral.fake_lease.gate.id]
				}
			`, expr)
			lost := make(chan struct{})
			req.Tracker = []ephemeral.Option{ephemeral.WithRetries(0), ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) {
				if e.Kind == ephemeral.EventLost {
					close(lost)
				}
			})}
			req.Hooks.Start = func(addr addrs.AbsResourceInstance) {
				if addr.Resource.Resource.Name == "gate" {
					<-lost
				}
			}
			got := opened(t, req)
			wantAll(t, got, "Lease lost", "ephemeral.fake_lease.frail expired or could not be renewed")
			if names := journal().Names("opening"); strings.Contains(got, "X=") || slices.Contains(names, "reader") {
				t.Errorf("the value was used: opened %v, and got\n%s", names, got)
			}
		})
	}
}

func TestCancelledOpen(t *testing.T) {
	t.Parallel()
	req, journal := withFake(t, `
		ephemeral "fake_lease" "first" { name = "first" }
		ephemeral "fake_lease" "second" {
		  count      = 100
		  depends_on = [ephemeral.fake_lease.first]
		}
	`, "ephemeral.fake_lease.second")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	req.Hooks.Start = func(addr addrs.AbsResourceInstance) {
		if addr.Resource.Resource.Name == "second" {
			cancel()
		}
	}
	e, _ := Load(req)
	first, diags := e.Open(ctx)
	if first.Values != nil || len(diags) != 1 || diags[0].Summary != "Interrupted" {
		t.Errorf("Open gave %v and %s", first.Values, printed(t, e, diags))
	}
	for range 2 {
		if diags := e.Close(ctx); len(diags) > 0 {
			t.Errorf("Close gave %v", diags)
		}
	}
	if got := journal().Names("closed"); !slices.Equal(got, []string{"first"}) {
		t.Errorf("closed %v", got)
	}
}

func TestProviderLost(t *testing.T) {
	t.Parallel()
	req, _ := withFake(t, `
		provider "fake" { alias = "frail" }
		ephemeral "fake_lease" "frail" { provider = fake.frail }
		ephemeral "fake_lease" "sound" {}
	`, "ephemeral.fake_lease.frail.pid")
	req.Targets = []string{"ephemeral.fake_lease.sound"}
	req.Tracker = []ephemeral.Option{ephemeral.WithCloseRetries(0)} // a fresh process does not know the lease
	lost := make(chan string, 2)
	req.Hooks.ProviderLost = func(name string, diags hcl.Diagnostics) {
		if !diags.HasErrors() {
			t.Errorf("%s is lost without an error", name)
		}
		lost <- name
	}
	e, _ := Load(req)
	defer e.Close(t.Context()) //nolint:errcheck // for a test that ends early
	first, diags := e.Open(t.Context())
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	plain, _ := first.Values[0].Value.Unmark()
	pid, _ := plain.AsBigFloat().Int64()
	process, err := os.FindProcess(int(pid))
	if err == nil {
		err = process.Kill()
	}
	if err != nil {
		t.Fatal(err)
	}
	if name := <-lost; name != "fake.frail" {
		t.Errorf("lost %s", name)
	}
	wantAll(t, printed(t, e, e.Close(t.Context())), "Error", "ephemeral.fake_lease.frail")
	if len(lost) > 0 {
		t.Errorf("Close lost %s", <-lost)
	}
}

func TestSchemas(t *testing.T) {
	t.Parallel()
	req, journal := withFake(t, `
		terraform {
		  required_providers {
		    twin = { source = "hashicorp/fake" }
		  }
		}
		resource "fake_thing" "a" {}
		resource "uninstalled_thing" "a" {}
		data "terraform_remote_state" "a" {}
		provider "absent" {}
	`, "1")
	e, _ := Load(req)
	types, diags := e.Schemas(t.Context())
	diags = append(diags, e.Close(t.Context())...)
	var names []string
	for _, ty := range types {
		names = append(names, ty.Name)
	}
	if !slices.Equal(names, []string{"fake_lease", "fake_nested"}) || types[0].Schema.Attributes["secret"] == nil {
		t.Errorf("got %v", types)
	}
	if wantAll(t, printed(t, e, diags), "Provider not available", `provider "absent"`); len(diags) != 1 {
		t.Errorf("got %v", diags)
	}
	if calls := journal(); len(calls) > 0 {
		t.Errorf("the provider was called: %v", calls)
	}
}

func TestErrorsAreCapped(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"locals { v%d = local.missing }", "locals { v%d = 1 + true }", "local { v%d = 1 }"} {
		var src, refs strings.Builder
		for i := range 4 * diag.MaxPlaces {
			fmt.Fprintf(&src, line+"\n", i)
			fmt.Fprintf(&refs, "local.v%d,", i)
		}
		got := opened(t, Request{Dir: folder(t, src.String()), Exports: export("[" + refs.String() + "]")})
		if n := strings.Count(got, "Error: "); n != diag.MaxPlaces || !strings.Contains(got, "Too many problems") {
			t.Errorf("%s gives %d errors", line, n)
		}
	}
}

// The count is unknown until the data source has been read.
func TestModuleInstancesFromData(t *testing.T) {
	t.Parallel()
	req, journal := withFake(t, `
		data "fake_echo" "sizes" { input = { a = 2, b = 0 } }
		module "m" {
		  source   = "./m"
		  for_each = data.fake_echo.sizes.output
		  size     = each.value
		}
-- m/main.tf --
		variable "size" {}
		ephemeral "fake_lease" "l" {
		  count = var.size
		  name  = "l${count.index}"
		}
		output "names" {
		  value     = ephemeral.fake_lease.l[*].name
		  ephemeral = true
		}
	`, "values(module.m)[*].names")
	req.Parallelism = 1
	var calls []string
	req.Hooks.Expanded = func(res addrs.ConfigResource, n int) { calls = append(calls, fmt.Sprint(res, " ", n)) }
	req.Hooks.Start = func(addr addrs.AbsResourceInstance) { calls = append(calls, addr.String()) }
	wantAll(t, opened(t, req), `X=[["l0","l1"],[]]`)
	want := []string{
		"data.fake_echo.sizes 1", "data.fake_echo.sizes",
		"module.m.ephemeral.fake_lease.l 2", `module.m["a"].ephemeral.fake_lease.l[0]`, `module.m["a"].ephemeral.fake_lease.l[1]`,
	}
	if closed := journal().Names("closed"); !slices.Equal(calls, want) || len(closed) != 2 {
		t.Errorf("got the calls %q, and closed %q", calls, closed)
	}
}

func TestBlocksOnTheSameLeasesShareTheirDependencies(t *testing.T) {
	t.Parallel()
	var sets leaseSets
	of := func(name string) *leaseSet {
		addr, _ := addrs.ParseAbsResourceInstance("ephemeral.a_b." + name)
		return sets.of(leaseGroup{count: 1, addr: func(int) addrs.AbsResourceInstance { return addr }})
	}
	a, b := of("a"), of("b")
	both := sets.union([]*leaseSet{a, b})
	first, second := both.dependsOn(), sets.union([]*leaseSet{b, nil, a}).dependsOn()
	if len(first) != 2 || &first[0] != &second[0] {
		t.Errorf("got %v at %p and %v at %p", first, first, second, second)
	}
	if overlapping := sets.union([]*leaseSet{a, b, both}).dependsOn(); len(overlapping) != 2 {
		t.Errorf("got %v", overlapping)
	}
}

func TestOneInstanceOfTenThousandMakesOneOpen(t *testing.T) {
	t.Parallel()
	req, journal := withFake(t, `
		ephemeral "fake_lease" "k" {
		  count = 10000
		  name  = "k${count.index}"
		}
	`, "ephemeral.fake_lease.k[7777].name")
	wantAll(t, opened(t, req), `X="k7777"`)
	if got := journal().Names("opening"); !slices.Equal(got, []string{"k7777"}) {
		t.Errorf("made %d Open calls", len(got))
	}
}

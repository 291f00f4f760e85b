package engine

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/fakeprovider"
	"github.com/tflease/tflease/provider"
)

func TestMain(m *testing.M) {
	if os.Getenv(strictVariable) != "" {
		if err := serveStrict(); err != nil {
			log.Fatal(err)
		}
		return
	}
	if fakeprovider.Requested() {
		fakeprovider.Serve()
		return
	}
	provider.Guard()
	os.Exit(m.Run())
}

// withFake asks for X = expr of a configuration whose provider is this binary.
// journal reads the calls that it has had.
func withFake(t *testing.T, src, expr string) (req Request, journal func() fakeprovider.Journal) {
	t.Helper()
	dir := folder(t, src)
	pkg := filepath.Join(dir, "terraform.d/plugins/registry.terraform.io/hashicorp/fake/1.0.0", runtime.GOOS+"_"+runtime.GOARCH)
	self, err := os.Executable()
	if err == nil {
		err = os.MkdirAll(pkg, 0o700)
	}
	if err == nil {
		err = os.Symlink(self, filepath.Join(pkg, "terraform-provider-fake"+filepath.Ext(strings.TrimSuffix(self, ".test"))))
	}
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, "journal")
	req = Request{Dir: dir, Exports: export(expr), Provider: []provider.Option{
		provider.WithEnv("FAKE_PROVIDER_JOURNAL="+path, "GORACE=atexit_sleep_ms=0"),
	}}
	return req, func() fakeprovider.Journal {
		journal, err := fakeprovider.ReadJournal(path)
		if err != nil {
			t.Fatal(err)
		}
		if open := journal.Unclosed(); len(open) > 0 {
			t.Errorf("left open: %v", open)
		}
		return journal
	}
}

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
	wantAll(t, outcome(t, req), "X=2")
	if got := journal().Names("open"); len(got) != 3 {
		t.Errorf("opened %v", got)
	}
}

func TestInstancesShareOnlyArgumentsThatCannotDiffer(t *testing.T) {
	t.Parallel()
	req, _ := withFake(t, `
		locals { id = uuid() }
		ephemeral "fake_lease" "alike" {
		  count = 3
		  input = local.id
		}
		ephemeral "fake_lease" "called" {
		  count = 3
		  input = ["id-${uuid()}"]
		}
		ephemeral "fake_lease" "indexed" {
		  count = 3
		  input = count.index
		}
	`, "[for b in [ephemeral.fake_lease.alike, ephemeral.fake_lease.called, ephemeral.fake_lease.indexed] : length(distinct(b[*].output))]")
	wantAll(t, outcome(t, req), "X=[1,3,3]")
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
	wantAll(t, outcome(t, req), "X=2")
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
			req.Tracker = []ephemeral.Option{ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) {
				if e.Kind == ephemeral.EventLost {
					close(lost)
				}
			})}
			req.Hooks.Start = func(addr addrs.AbsResourceInstance) {
				if addr.Resource.Resource.Name == "gate" {
					<-lost
				}
			}
			got := outcome(t, req)
			wantAll(t, got, "Lease lost", "ephemeral.fake_lease.frail expired or could not be renewed")
			if opened := journal().Names("opening"); strings.Contains(got, "X=") || slices.Contains(opened, "reader") {
				t.Errorf("the value was used: opened %v, and got\n%s", opened, got)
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
	values, diags := e.Open(ctx)
	if values != nil || len(diags) != 1 || diags[0].Summary != "Interrupted" {
		t.Errorf("Open gave %v and %s", values, printed(t, e, diags))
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
	lost := make(chan string, 2)
	req.Hooks.ProviderLost = func(name string, diags hcl.Diagnostics) {
		if !diags.HasErrors() {
			t.Errorf("%s is lost without an error", name)
		}
		lost <- name
	}
	e, _ := Load(req)
	defer e.Close(t.Context()) //nolint:errcheck // for a test that ends early
	values, diags := e.Open(t.Context())
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	plain, _ := values[0].Value.Unmark()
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

func TestBlockErrors(t *testing.T) {
	t.Parallel()
	for want, src := range map[string]string{
		// Iteration takes the marks off the elements that become labels.
		"Duplicate map block": `
			variable "s" {
			  default   = "hunter2"
			  sensitive = true
			}
			ephemeral "fake_nested" "a" {
			  dynamic "map" {
			    for_each = split(",", upper("${var.s},${var.s}"))
			    labels   = [map.value]
			    content {}
			  }
			}`,
		`ephemeral.fake_lease.b["KEY"].secret`: `
			ephemeral "fake_lease" "b" { for_each = { id = 1 } }
			ephemeral "fake_lease" "c" { input = [ephemeral.fake_lease.b.id.secret, ephemeral.fake_lease.b.secret] }
			ephemeral "fake_nested" "a" { depends_on = [ephemeral.fake_lease.c] }`,
		"Value too large": `
			locals { deep = ` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + ` }
			ephemeral "fake_lease" "b" { input = ` + strings.Repeat("[", 200) + "local.deep" + strings.Repeat("]", 200) + ` }
			ephemeral "fake_nested" "a" { depends_on = [ephemeral.fake_lease.b] }`,
	} {
		req, _ := withFake(t, src, "ephemeral.fake_nested.a")
		got := outcome(t, req)
		if wantAll(t, got, want); strings.Contains(got, "HUNTER2") || strings.Count(got, "Error: ") != 1 {
			t.Errorf("want one error and no secret:\n%s", got)
		}
	}
}

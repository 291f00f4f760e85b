package provider

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"go.uber.org/goleak"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/fakeprovider"
)

// patience bounds the waits that only a failing test sits out.
const patience = 30 * time.Second

// slack is a time limit that a test sits out, and that a healthy call must beat on a busy machine.
const slack = 3 * time.Second

// self is the test binary. It is also the fake plugin, which links it beside
// terraform-plugin-go, and the guardian, and the hosts that tests kill.
var self string

func TestMain(m *testing.M) {
	if fakeprovider.Requested() {
		fakeprovider.Serve()
		return
	}
	var host hostPlan
	isHost := json.Unmarshal([]byte(os.Getenv(hostEnv)), &host) == nil
	if !host.Unguarded {
		Guard()
	}
	self = must(os.Executable())
	if isHost {
		host.run()
	}
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0"); err != nil {
		panic(err)
	}
	// The tests mostly wait, so more of them than cores can run at once.
	must(0, flag.Set("test.parallel", strconv.Itoa(4*runtime.GOMAXPROCS(0))))
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1")) // The fuzzer's.
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// mustPass is must for diagnostics.
func mustPass[T any](v T, diags hcl.Diagnostics) T {
	if diags.HasErrors() {
		panic(diags)
	}
	return v
}

// onBothProtocols runs test twice, in parallel with all others.
func onBothProtocols(t *testing.T, test func(t *testing.T, protocol int)) {
	t.Parallel()
	for _, protocol := range []int{5, 6} {
		t.Run(fmt.Sprint("v", protocol), func(t *testing.T) {
			t.Parallel()
			test(t, protocol)
		})
	}
}

// usualProtocol is for tests of processes, in which the protocol plays no part.
// TestIntegrationOtherProtocol runs them again on the other.
func usualProtocol(t *testing.T) int {
	if strings.HasPrefix(t.Name(), "TestIntegration") {
		return 5
	}
	return 6
}

// onUsualProtocol runs test in parallel with all others.
func onUsualProtocol(t *testing.T, test func(t *testing.T, protocol int)) {
	t.Parallel()
	test(t, usualProtocol(t))
}

// A journal is the path of the fake plugin's.
type journal string

func newJournal(t testing.TB) journal { return journal(filepath.Join(t.TempDir(), "journal")) }

func (j journal) entries() fakeprovider.Journal { return must(fakeprovider.ReadJournal(string(j))) }

// privates returns the private data in each entry of one call and name.
func (j journal) privates(call, name string) (privates []string) {
	for _, e := range j.entries().Only(call) {
		if e.Name == name {
			_, private, _ := strings.Cut(e.Private, ":")
			privates = append(privates, private)
		}
	}
	return privates
}

func (j journal) await(t testing.TB, call, name string) {
	t.Helper()
	eventually(t, call+" "+name, func() bool { return j.privates(call, name) != nil })
}

func (j journal) openGate(name string) { must(0, fakeprovider.OpenGate(string(j), name)) }

// cancelAtGate returns a context that is cancelled once a call waits at the named
// lease's gate. The call then goes on.
func (j journal) cancelAtGate(t *testing.T, name string) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	watching.Go(func() {
		for ctx.Err() == nil && j.privates("gated", name) == nil {
			time.Sleep(time.Millisecond)
		}
		cancel()
		j.openGate(name)
	})
	return ctx
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// A fake is a running fake plugin.
type fake struct {
	*Provider
	journal
}

func fakeEnv(protocol int, j journal) Option {
	return WithEnv(fmt.Sprint("FAKE_PROVIDER_PROTOCOL=", protocol), "FAKE_PROVIDER_JOURNAL="+string(j))
}

func startUnconfigured(t testing.TB, protocol int, opts ...Option) fake {
	t.Helper()
	j := newJournal(t)
	p, diags := Start(t.Context(), self, append([]Option{fakeEnv(protocol, j)}, opts...)...)
	wantNone(t, diags)
	t.Cleanup(func() { _ = p.Stop() })
	return fake{p, j}
}

func startFake(t testing.TB, protocol int, opts ...Option) fake {
	t.Helper()
	f := startUnconfigured(t, protocol, opts...)
	wantNone(t, f.Configure(t.Context(), cty.NilVal, nil))
	return f
}

func parseBody(src string) hcl.Body {
	return mustPass(hclsyntax.ParseConfig([]byte(src), "test.tf", hcl.InitialPos)).Body
}

// leaseRequest asks for ephemeral.fake_lease.NAME, with src as the rest of its block.
func leaseRequest(p *Provider, name, src string, dependsOn ...string) OpenRequest {
	req := OpenRequest{
		Addr:       mustPass(addrs.ParseAbsResourceInstance("ephemeral.fake_lease." + name)),
		ConfigBody: parseBody(fmt.Sprintf("name = %q\n%s", name, src)),
	}
	req.Config = mustPass(hcldec.Decode(req.ConfigBody, mustPass(p.EphemeralResourceSchema("fake_lease")).Spec(), nil))
	for _, name := range dependsOn {
		req.DependsOn = append(req.DependsOn, mustPass(addrs.ParseConfigResource("ephemeral.fake_lease."+name)))
	}
	return req
}

func (f fake) try(ctx context.Context, name, src string) (ephemeral.ResourceInstanceRegistration, hcl.Diagnostics) {
	return f.Open(ctx, leaseRequest(f.Provider, name, src))
}

func (f fake) lease(t testing.TB, name, src string, dependsOn ...string) ephemeral.ResourceInstanceRegistration {
	t.Helper()
	reg, diags := f.Open(t.Context(), leaseRequest(f.Provider, name, src, dependsOn...))
	wantNone(t, diags)
	return reg
}

func wantNone(t testing.TB, diags hcl.Diagnostics) {
	t.Helper()
	if len(diags) > 0 {
		t.Fatalf("unexpected diagnostics: %s", render(diags))
	}
}

// wantError requires one error, of this kind and with each of these texts.
func wantError(t testing.TB, diags hcl.Diagnostics, kind ephemeral.FaultKind, texts ...string) {
	t.Helper()
	if len(diags) != 1 || !diags.HasErrors() {
		t.Fatalf("got %d diagnostics, want one error with %q: %s", len(diags), texts, render(diags))
	}
	if got := extra(diags[0]).Kind; got != kind {
		t.Errorf("kind = %v, want %v: %s", got, kind, render(diags))
	}
	for _, text := range texts {
		if !strings.Contains(render(diags), text) {
			t.Errorf("no %q in: %s", text, render(diags))
		}
	}
}

func render(diags hcl.Diagnostics) string {
	var text strings.Builder
	for _, d := range diags {
		fmt.Fprintf(&text, "\n%s: %s", d.Summary, d.Detail)
	}
	return text.String()
}

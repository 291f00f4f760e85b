package ephemeral_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"go.uber.org/goleak"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// The tests are named after the rules in docs/contract.md. Each runs in a
// synctest bubble, which fails if a goroutine is left in it.

func TestMain(m *testing.M) {
	// The fuzzing engine leaves its signal handler running.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

type (
	registration = ephemeral.ResourceInstanceRegistration
	renewFunc    = func(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics)
	closeFunc    = func(context.Context) hcl.Diagnostics
)

// A world is a tracker on virtual time, and a transcript of the calls that it makes.
type world struct {
	*ephemeral.Resources
	t     *testing.T
	start time.Time
	never chan struct{} // closed when the test ends, to release hung calls

	mu    sync.Mutex
	lines []string
	done  []string // nil unless a test wants the calls of Done
}

func inWorld(t *testing.T, f func(w *world), opts ...ephemeral.Option) {
	t.Helper()
	opts = append([]ephemeral.Option{ephemeral.WithJitterSource(seed(0))}, opts...)
	synctest.Test(t, func(t *testing.T) {
		w := &world{Resources: ephemeral.NewResources(opts...), t: t, start: time.Now(), never: make(chan struct{})}
		defer close(w.never)
		f(w)
	})
}

// inCappedWorld is for tests of what a single failure does: no Renew or Close is
// called again, unless opts say so, and the grace is a second.
func inCappedWorld(t *testing.T, f func(w *world), opts ...ephemeral.Option) {
	t.Helper()
	inWorld(t, f, append([]ephemeral.Option{ephemeral.WithRetries(0), ephemeral.WithCloseRetries(0), ephemeral.WithRenewGrace(second)}, opts...)...)
}

// A seed is a source of jitter. With 0, no lease is replaced early.
type seed uint64

func (s seed) Uint64() uint64 { return uint64(s) }

// A stub is an Impl that logs its calls, and by default succeeds for good.
type stub struct {
	w     *world
	name  string
	renew renewFunc
	close closeFunc

	openedWith context.Context // kept as a real connection would, to show that this leaks nothing
}

func (s *stub) Renew(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	s.w.log("renew", s.name, req.Private)
	if s.renew == nil {
		return nil, nil
	}
	return s.renew(ctx, req)
}

func (s *stub) Close(ctx context.Context, private []byte) hcl.Diagnostics {
	s.w.log("close", s.name, private)
	if s.close == nil {
		return nil
	}
	return s.close(ctx)
}

func (w *world) log(call, name string, private []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lines = append(w.lines, strings.TrimSpace(fmt.Sprintf("%v %s %s %s", time.Since(w.start), call, name, private)))
}

func (w *world) noteDone(name string, leftOpen bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.done != nil {
		w.done = append(w.done, fmt.Sprint(time.Since(w.start), " ", name, " ", leftOpen))
	}
}

func (w *world) wantDone(want ...string) {
	w.t.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.Sort(w.done)
	if !slices.Equal(w.done, slices.Sorted(slices.Values(want))) {
		w.t.Errorf("calls of Done:\n got %q\nwant %q", w.done, want)
	}
}

// A spec is a registration in short. Its times count from now.
type spec struct {
	ctx             context.Context
	renewIn, expiry time.Duration
	private         string
	dependsOn       []string
	body            hcl.Body
	renew           renewFunc
	close           closeFunc

	replaceIn time.Duration
	id, value string // value replaces the usual one
	alive     context.Context
}

func (w *world) registration(name string, s spec) registration {
	reg := registration{Value: cty.StringVal("value of " + name), ConfigBody: s.body, Impl: &stub{w: w, name: name, renew: s.renew, close: s.close}, Private: []byte(s.private)}
	if s.renewIn != 0 {
		reg.RenewAt = time.Now().Add(s.renewIn)
	}
	if s.expiry != 0 {
		reg.ExpiresAt = time.Now().Add(s.expiry)
	}
	if s.replaceIn != 0 {
		reg.ReplaceAt = time.Now().Add(s.replaceIn)
	}
	reg.ID, reg.Alive = s.id, s.alive
	reg.Done = func(leftOpen bool) { w.noteDone(name, leftOpen) }
	for _, dep := range s.dependsOn {
		reg.DependsOn = append(reg.DependsOn, block(dep))
	}
	return reg
}

func (w *world) try(name string, s spec) hcl.Diagnostics {
	if s.ctx == nil {
		s.ctx = w.t.Context()
	}
	return w.RegisterInstance(s.ctx, addr(name), w.registration(name, s))
}

func (w *world) open(name string, s spec) {
	w.t.Helper()
	w.wantDiags(w.try(name, s))
}

// addr parses a name with an optional key.
func addr(name string) addrs.AbsResourceInstance {
	a, diags := addrs.ParseAbsResourceInstance("ephemeral.t." + name)
	if diags.HasErrors() {
		panic(diags)
	}
	return a
}

func block(name string) addrs.ConfigResource { return addr(name).ConfigResource() }

// at moves to the given time since the start, and waits until every goroutine is blocked.
func (w *world) at(d time.Duration) {
	time.Sleep(d - time.Since(w.start))
	synctest.Wait()
}

func (w *world) close() hcl.Diagnostics { return w.Close(context.Background()) }

// async runs f on its own goroutine until it blocks, and returns a way to get its result.
func async(f func() hcl.Diagnostics) func() hcl.Diagnostics {
	result := make(chan hcl.Diagnostics, 1)
	go func() { result <- f() }()
	synctest.Wait()
	return func() hcl.Diagnostics { return <-result }
}

func (w *world) takeLines() []string {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	lines := w.lines
	w.lines = nil
	return lines
}

// wantCalls checks the calls since the last check. They carry their time, so their order is free.
func (w *world) wantCalls(want ...string) {
	w.t.Helper()
	got := w.takeLines()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		w.t.Errorf("calls:\n got %q\nwant %q", got, want)
	}
}

func (w *world) wantTime(want time.Duration) {
	w.t.Helper()
	if got := time.Since(w.start); got != want {
		w.t.Errorf("the time is %v, want %v", got, want)
	}
}

// What InstanceValue can give.
const (
	isLive    = "value true"
	isLost    = "value false"
	isAbsent  = "unknown false"
	isPending = "unknown true"
)

func (w *world) wantState(name, want string) {
	w.t.Helper()
	val, live := w.InstanceValue(addr(name))
	got := fmt.Sprintf("%#v %v", val, live)
	if val.RawEquals(cty.DynamicVal) {
		got = fmt.Sprint("unknown ", live)
	} else if val.RawEquals(cty.StringVal("value of " + name)) {
		got = fmt.Sprint("value ", live)
	}
	if got != want {
		w.t.Errorf("at %v, %s reads %q, want %q", time.Since(w.start), name, got, want)
	}
}

// wantDiags checks diagnostics in the form "error timeout a[0] xCOUNT: SUMMARY".
func (w *world) wantDiags(diags hcl.Diagnostics, want ...string) {
	w.t.Helper()
	var got []string
	for _, d := range diags {
		extra := d.Extra.(*ephemeral.DiagnosticExtra)
		if !strings.HasPrefix(d.Detail, extra.Addr.String()) {
			w.t.Errorf("%q does not name %s", d.Detail, extra.Addr)
		}
		severity := map[hcl.DiagnosticSeverity]string{hcl.DiagError: "error", hcl.DiagWarning: "warning"}[d.Severity]
		line := fmt.Sprintf("%s %s %s x%d: %s", severity, extra.Kind, strings.TrimPrefix(extra.Addr.String(), "ephemeral.t."), extra.Count, d.Summary)
		got = append(got, strings.Replace(line, " x1:", ":", 1))
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("diagnostics:\n got %q\nwant %q", got, want)
	}
}

// stillRenewing is the warning of C10, for wantDiags.
func stillRenewing(name string) string {
	return "warning timeout " + name + ": Renewal still running at close"
}

func failure(summary string) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary}}
}

func finalFailure(summary string) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary, Extra: &ephemeral.DiagnosticExtra{Final: true}}}
}

func warning(summary string) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagWarning, Summary: summary}}
}

func every(d time.Duration) renewFunc {
	return func(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) {
		return &renewal.Request{RenewAt: time.Now().Add(d)}, nil
	}
}

func replies(diags hcl.Diagnostics) renewFunc {
	return func(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) { return nil, diags }
}

// rotates takes the given time, whatever its context says, and ends renewal with new private data.
func rotates(takes time.Duration, private string) renewFunc {
	return func(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) {
		time.Sleep(takes)
		return &renewal.Request{Private: []byte(private)}, nil
	}
}

// inTurn uses each function for one call, and the last for all further ones.
func inTurn(fs ...renewFunc) renewFunc {
	var calls atomic.Int64
	return func(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
		return fs[min(int(calls.Add(1)), len(fs))-1](ctx, req)
	}
}

func untilCancelled(ctx context.Context, _ renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	<-ctx.Done()
	return nil, failure(ctx.Err().Error())
}

func (w *world) hangRenew(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	<-w.never
	return nil, nil
}

func (w *world) hangClose(context.Context) hcl.Diagnostics {
	<-w.never
	return nil
}

func takes(d time.Duration, diags hcl.Diagnostics) closeFunc {
	return func(context.Context) hcl.Diagnostics {
		time.Sleep(d)
		return diags
	}
}

// sampleBody is a block that starts on line 2, with role on line 3 and ttl on line 4.
func sampleBody(t *testing.T) hcl.Body {
	file, diags := hclsyntax.ParseConfig([]byte("\nephemeral \"t\" \"a\" {\n  role = \"r\"\n  ttl = 1\n}\n"), "main.tf", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	return file.Body.(*hclsyntax.Body).Blocks[0].Body
}

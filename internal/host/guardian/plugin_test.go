package guardian

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"google.golang.org/protobuf/proto"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// These tests are not parallel: they measure the heap, or replace dial.

// patience bounds the waits that only a failing test sits out.
const patience = 30 * time.Second

var patientLimits = Limits{Start: patience, Close: patience, Shutdown: patience}

func startFake(t *testing.T, env ...string) *Plugin {
	t.Helper()
	env = append(env, "TF_LOG_SDK=off", "GORACE=atexit_sleep_ms=0")
	p := must(StartPlugin(Launch{Spec: proc.Spec{Path: must(os.Executable()), Env: env}, Limits: patientLimits}, Output{}))
	must(p.Ready(t.Context()))
	return p
}

func stop(t *testing.T, p *Plugin) {
	t.Helper()
	Stop([]*Plugin{p}, patience, 0)
	if survivors, err := p.AwaitExit(t.Context()); len(survivors) > 0 || err != nil {
		t.Errorf("%v survive: %v", survivors, err)
	}
}

func resource(name string) addrs.Resource {
	return addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: "fake_lease", Name: name}
}

func resources(n int) (list []addrs.ConfigResource) {
	for i := range n {
		list = append(list, addrs.ConfigResource{Resource: resource(fmt.Sprint("dependency", i))})
	}
	return list
}

// openRequest asks for a fake_lease with these arguments.
func openRequest(t *testing.T, p *Plugin, arguments map[string]any) []byte {
	var all wire.SchemaResponse
	var schema wire.Schema
	answer, _ := p.Call(wire.GetSchema.Path(6), nil).Wait(t.Context())
	must(0, errors.Join(answer.Err, wire.Unmarshal(answer.Response, &all), wire.Unmarshal(all.GetEphemeralResourceSchemas()["fake_lease"], &schema)))
	config := make(map[string]any)
	for _, attribute := range schema.GetBlock().GetAttributes() {
		config[attribute.GetName()] = arguments[attribute.GetName()]
	}
	for _, block := range schema.GetBlock().GetBlockTypes() {
		config[block.GetTypeName()] = nil
	}
	return must(proto.Marshal(&wire.ConfigRequest{TypeName: "fake_lease", Config: &wire.DynamicValue{Msgpack: must(msgpack.Marshal(config))}}))
}

func open(t *testing.T, p *Plugin, request []byte, dependsOn []addrs.ConfigResource) *Lease {
	t.Helper()
	subject := Subject{DependsOn: dependsOn}
	subject.Addr.Resource.Resource = resource("x")
	answer, _ := p.Open(subject, request).Wait(t.Context())
	if answer.Opened == nil {
		t.Fatalf("nothing was opened: %v: %q", answer.Err, answer.Response)
	}
	return answer.Opened
}

func closeLease(t *testing.T, l *Lease) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if answer, _ := l.Close(ctx); !l.State().Closed {
		t.Fatalf("it was not closed: %v: %q", answer.Err, answer.Response)
	}
}

// heap is that of both the host and its guardian, which is a goroutine here.
func heap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The second empties the pools.
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestMemoryIsFlatOverGenerations(t *testing.T) {
	p := startFake(t)
	defer stop(t, p)
	request := openRequest(t, p, nil)
	old := open(t, p, request, nil)
	replace := func(times int) int {
		for range times {
			successor := open(t, p, request, resources(3))
			closeLease(t, old)
			old = successor
		}
		return heap()
	}
	// Each record of a lease, call or list is larger than the 100 bytes allowed.
	before := replace(50)
	if grown := replace(1000) - before; grown > 100*1000 {
		t.Errorf("1,000 generations left %d bytes", grown)
	}
}

// A tracker drops such a predecessor without a Close.
func TestMemoryIsFlatOverGenerationsOfOneLease(t *testing.T) {
	p := startFake(t)
	defer stop(t, p)
	request := openRequest(t, p, map[string]any{"lease_id": "same"})
	reopen := func(times int) int {
		for range times {
			open(t, p, request, resources(3)).Claim("same")
		}
		return heap()
	}
	before := reopen(50)
	if grown := reopen(1000) - before; grown > 100*1000 {
		t.Errorf("1,000 generations left %d bytes", grown)
	}
}

func TestExpiredLeaseThatCannotBeClosedIsForgotten(t *testing.T) {
	defer func(original time.Duration) { forgetAfter = original }(forgetAfter)
	forgetAfter = time.Millisecond
	p := startFake(t)
	defer stop(t, p)
	failClose := func(expiresAfter any) *Lease {
		l := open(t, p, openRequest(t, p, map[string]any{"close_failures": 1, "expires_after": expiresAfter}), nil)
		l.Close(t.Context())
		return l
	}
	unknown, valid, expired := failClose(nil), failClose("1h"), failClose("1ms")
	time.Sleep(10 * forgetAfter)
	closeLease(t, unknown)
	closeLease(t, valid)
	for deadline := time.Now().Add(patience); p.HasLeases(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the expired lease is still on the books")
		}
	}
	if answer, _ := expired.Close(t.Context()); callError(answer.Response, answer.Err) == nil {
		t.Error("it passes for closed")
	}
}

func TestMemoryIsFlatOverRenewals(t *testing.T) { renewOften(t, 2000) }

func renewOften(t *testing.T, n int) {
	p := startFake(t)
	defer stop(t, p)
	l := open(t, p, openRequest(t, p, map[string]any{"renew_after": "1h", "expires_after": "2h"}), nil)
	renew := func(times int) int {
		for range times {
			if answer, _ := l.Renew().Wait(t.Context()); callError(answer.Response, answer.Err) != nil {
				t.Fatalf("Renew gave %q, %v", answer.Response, answer.Err)
			}
		}
		return heap()
	}
	before := renew(500)
	grown := renew(n) - before
	t.Logf("%d renewals left %d bytes", n, grown)
	if grown > 100<<10 { // A record of a call is larger than 100 bytes.
		t.Fail()
	}
}

func TestMemoryIsFlatOverPlugins(t *testing.T) {
	defer Hold()()
	// Whatever a plugin or its lease left behind would hold on to one of these.
	const size = 100 << 10
	padding := strings.Repeat("x", size)
	comeAndGo := func(times int) int {
		for range times {
			p := startFake(t, "PADDING="+padding)
			open(t, p, openRequest(t, p, map[string]any{"name": padding}), []addrs.ConfigResource{{Resource: resource(padding)}})
			stop(t, p)
		}
		return heap()
	}
	const n = 4
	before := comeAndGo(1)
	// The last connection is closed in the background.
	for grown, deadline := comeAndGo(n)-before, time.Now().Add(patience); grown > n*size/2; grown = heap() - before {
		if time.Now().After(deadline) {
			t.Fatalf("%d plugins left %d bytes", n, grown)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func TestSharedDependsOnIsKeptOnce(t *testing.T) {
	p := startFake(t)
	defer stop(t, p)
	request, shared := openRequest(t, p, nil), resources(3000)
	first := open(t, p, request, shared)
	before, id := heap(), lastID.Load()
	const n = 100
	for range n {
		open(t, p, request, shared)
	}
	if each := (heap() - before) / n; each > len(shared) {
		t.Errorf("each further lease costs %d bytes", each)
	}
	if orders := lastID.Load() - id; orders != n {
		t.Errorf("%d leases took %d orders", n, orders)
	}
	closeLease(t, first)
}

func TestLostConnection(t *testing.T) {
	first := make(chan net.Conn, 1)
	var dials atomic.Int32
	defer func(original wire.DialFunc) { dial = original }(dial)
	dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if dials.Add(1) == 2 {
			return nil, errors.New("too many open files")
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		offer(first, conn)
		return conn, err
	}
	p := startFake(t)
	defer stop(t, p)
	// Its Close blocks unless the guardian listens to its prints again.
	lease := open(t, p, openRequest(t, p, map[string]any{"on_close": "flood"}), nil)
	must(0, (<-first).Close())
	for dials.Load() < 2 && t.Context().Err() == nil {
		time.Sleep(time.Millisecond)
	}
	closeLease(t, lease)
}

// The link has only a mirror, whose secrets a guardian on another link would lack.
func TestGuardiansThatLastedAreAlwaysSucceeded(t *testing.T) {
	defer Mirror(new(redact.Secrets))()
	l := must(acquire())
	defer l.release(t.Context())
	kill := func(age time.Duration) {
		l.mu.Lock()
		g := l.guardian
		g.began = g.began.Add(-age)
		l.mu.Unlock()
		g.kill()
		<-g.gone
	}
	for i := range 2 * maxSuccessors {
		kill(2 * shortLife)
		if l.hasEnded() {
			t.Fatalf("guardian %d has no successor", i+1)
		}
	}
	for range maxSuccessors {
		kill(0)
	}
	if !l.hasEnded() {
		t.Error("guardians that die at once are started without end")
	}
}

// A host may be killed as soon as it has told of the loss.
func TestSuccessorIsToldBeforeTheHost(t *testing.T) {
	p := startFake(t)
	defer stop(t, p)
	l := p.link
	l.mu.Lock()
	first := l.guardian
	for range 5000 { // so that the hand-over takes a while
		l.guarded[lastID.Add(1)] = order{Kind: forget}
	}
	l.mu.Unlock()
	killed := time.Now()
	first.kill()
	<-p.Done()

	l.mu.Lock()
	orders := l.guardian.orders
	l.mu.Unlock()
	orders.mu.Lock()
	defer orders.mu.Unlock()
	if len(orders.queue) > 0 && time.Since(killed) < handOverTimeout {
		t.Errorf("%d orders are not in the pipe yet", len(orders.queue))
	}
}

func TestHandOverToAFrozenSuccessorEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unread, pipe := io.Pipe()
		orders := newOutbox[order](pipe, func(error) {})
		l := &link{guardian: &contact{orders: orders}, guarded: map[uint64]order{1: {Kind: forget}}}
		began := time.Now()
		l.handOver()
		if took := time.Since(began); took != handOverTimeout {
			t.Errorf("it took %s, want %s", took, handOverTimeout)
		}
		must(0, unread.Close())
		orders.close()
	})
}

func TestSecrets(t *testing.T) {
	value := func(v any) *wire.DynamicValue { return &wire.DynamicValue{Msgpack: must(msgpack.Marshal(v))} }
	lease := func(name leaseName, config, result *wire.DynamicValue, private string) *entry {
		return &entry{
			leaseName: name, allSecret: name.anonymous(), private: []byte(private),
			request:  must(proto.Marshal(&wire.ConfigRequest{Config: config})),
			response: must(proto.Marshal(&wire.OpenResponse{Result: result})),
		}
	}
	named := leaseName{Addr: "ephemeral.t.n"}
	const text = "role password hunter2 12345678"
	for name, test := range map[string]struct {
		lease *entry
		want  string
	}{
		"a result, but not its keys or its configuration": {
			lease(named, value([]string{"role"}), value(map[string]any{"password": []any{"role", "hunter2", 12345678}}), ""), "role password * *",
		},
		"a result in JSON":             {lease(named, nil, &wire.DynamicValue{Json: []byte(`{"password":["hunter2",12345678]}`)}, ""), "role password * *"},
		"the framework's private data": {lease(named, nil, nil, `{"key":"eyJwYXNzd29yZCI6Imh1bnRlcjIifQ=="}`), "role password * 12345678"},
		"a configuration from Conn":    {lease(leaseName{}, value("hunter2"), nil, ""), "role password * 12345678"},
		"a result that is garbage":     {lease(named, nil, &wire.DynamicValue{Msgpack: []byte("\xdd\xff\xff\xff\xff")}, ""), withheld},
		"a lease of another guardian":  {&entry{leaseName: named, inherited: true}, withheld},
	} {
		got := (&server{books: newBooks()}).scrubber([]*entry{test.lease})(text)
		if strings.ReplaceAll(got, "(sensitive value)", "*") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

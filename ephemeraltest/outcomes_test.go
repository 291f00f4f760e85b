package ephemeraltest_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	et "github.com/tflease/tflease/ephemeraltest"
)

// mistakes are what may be planted in a runtime.
type mistakes struct {
	skipClose, dropDiagnostics, dropErrors, omitDependsOn, omitReopen, nodeContext, closeInTurn bool

	jobFails bool // no mistake, but an error that is about no lease
	option   ephemeral.Option
}

// A runtime is correct, but for its mistakes.
type runtime struct {
	mistakes
	rec       *et.Recorder
	tracker   *ephemeral.Resources
	resources []addrs.ConfigResource
	diags     hcl.Diagnostics
}

func newRuntime(clk clock.Clock, m mistakes) *runtime {
	return &runtime{mistakes: m, rec: et.NewRecorder(clk), tracker: ephemeral.NewResources(ephemeral.WithClock(clk), m.option)}
}

func (r *runtime) open(ctx context.Context, addr addrs.AbsResourceInstance, s et.Script) {
	reg := r.rec.Open(addr, s).Registration()
	if !r.omitDependsOn {
		reg.DependsOn = s.DependsOn
	}
	if r.omitReopen {
		reg.Reopen = nil
	}
	if r.nodeContext {
		node, cancel := context.WithCancel(ctx)
		defer cancel()
		ctx = node
	}
	r.resources = append(r.resources, addr.ConfigResource())
	r.diags = append(r.diags, r.tracker.RegisterInstance(ctx, addr, reg)...)
}

func (r *runtime) finish(ctx context.Context) hcl.Diagnostics {
	if r.jobFails {
		r.diags = append(r.diags, &hcl.Diagnostic{Severity: hcl.DiagError, Summary: "The job failed"})
	}
	if r.skipClose {
		return r.diags
	}
	for i := 0; r.closeInTurn && i < len(r.resources); i++ {
		r.diags = append(r.diags, r.tracker.CloseInstances(ctx, r.resources[i])...)
	}
	if diags := r.tracker.Close(ctx); !r.dropDiagnostics && (!r.dropErrors || !diags.HasErrors()) {
		r.diags = append(r.diags, diags...)
	}
	return r.diags
}

// Each job must pass in a correct runtime, and fail in one with the mistake.
func TestCheckCatchesMistakes(t *testing.T) {
	const m, s = time.Minute, time.Second
	busy := et.Backend{Name: "vault", Capacity: 12, Latency: 100 * time.Millisecond}
	many := func(n int, script et.Script) (scripts []et.Script) {
		for range n {
			scripts = append(scripts, script)
		}
		return scripts
	}
	tunnelAndLogin := []et.Script{{}, {DependsOn: []addrs.ConfigResource{address("r0").ConfigResource()}}}
	for i, tc := range []struct {
		name    string
		mistake mistakes
		job     []et.Script
		want    string
	}{
		{"a skipped Close", mistakes{skipClose: true}, []et.Script{{}}, "r0: never closed"},
		{"dropped diagnostics", mistakes{dropDiagnostics: true},
			[]et.Script{{RenewAfter: m, Renew: []et.Step{{Warning: "Careful"}}}}, `"Careful" is lost`},
		{"a missing dependency", mistakes{omitDependsOn: true}, tunnelAndLogin, "r0: closed before ephemeral.t.r1, which depends on it"},
		{"no retries at a busy back end", mistakes{option: ephemeral.WithCloseRetries(0)},
			many(50, et.Script{Backend: busy}), "left alive, although another Close would have succeeded"},
		{"the context of a node", mistakes{nodeContext: true},
			[]et.Script{{RenewAfter: m, TTL: 2 * m}}, "lapsed at 2m0s, although a Renew would have succeeded"},

		{"the context of a node, and no TTL", mistakes{nodeContext: true}, []et.Script{{RenewAfter: m}}, "not renewed, although it was due at 1m0s"},
		{"no retries of Renew", mistakes{option: ephemeral.WithRetries(0)},
			[]et.Script{{RenewAfter: m, TTL: 2 * m, Backend: et.Backend{DownAfter: m, DownFor: 8 * s}}}, "lapsed at 2m0s"},
		{"too few retries for an outage", mistakes{option: ephemeral.WithCloseRetries(3)},
			[]et.Script{{Backend: et.Backend{DownAfter: 5 * m, DownFor: 20 * s}}}, "left alive, although"},
		{"no replacement", mistakes{omitReopen: true},
			[]et.Script{{TTL: 2 * m, Reopen: []et.Step{{}}}}, "lapsed at 2m0s, although a Reopen would have succeeded"},
		{"silence about a Close that hangs for ever", mistakes{dropErrors: true},
			[]et.Script{{Close: et.Step{Outcome: et.Hang}}}, "left alive, and no error says so"},
		{"the job's error in place of the close's", mistakes{dropErrors: true, jobFails: true},
			[]et.Script{{Close: et.Step{Outcome: et.Hang}}}, "left alive, and no error says so"},
		{"silence about a Close that fails for ever", mistakes{dropErrors: true},
			[]et.Script{{Close: et.Step{Outcome: et.Fail}}}, "left alive, and no error says so"},
		{"a bound for each resource", mistakes{closeInTurn: true},
			many(4, et.Script{Close: et.Step{Delay: 9 * s}}), "the shutdown that began at 5m0s overran its bound of 30s"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			onEveryClock(t, func(t *testing.T, clk clock.Clock) {
				run := func(m mistakes) error {
					rt := newRuntime(clk, m)
					defer func() { _ = rt.tracker.Close(t.Context()) }() // in case the runtime has not
					defer rt.rec.Release()
					for n, script := range tc.job {
						rt.open(t.Context(), address(fmt.Sprint("r", n)), script)
					}
					et.Advance(clk, 5*time.Minute)
					if i < 5 && clk == nil { // The first five need no Shutdown to be caught.
						return rt.rec.Check(rt.finish(t.Context()))
					}
					return rt.rec.Check(rt.rec.Shutdown(t.Context(), rt.finish))
				}
				if err := run(mistakes{}); err != nil {
					t.Errorf("without the mistake: %v", err)
				}
				if err := run(tc.mistake); err == nil || !strings.Contains(err.Error(), tc.want) {
					t.Errorf("got %v\nwant %q", err, tc.want)
				}
			})
		})
	}
}

func TestShutdownEndsAlthoughTheRuntimeDoesNot(t *testing.T) {
	onEveryClock(t, func(t *testing.T, clk clock.Clock) {
		rec := et.NewRecorder(clk)
		defer rec.Release()
		rec.Bound = time.Hour
		in := rec.Open(address("a"), et.Script{Close: et.Step{Outcome: et.Hang}})
		diags := rec.Shutdown(t.Context(), func(ctx context.Context) hcl.Diagnostics { return in.Close(ctx, []byte("private-0")) })
		if err := rec.Check(diags); diags != nil || err == nil || !strings.Contains(err.Error(), "overran its bound of 1h0m0s") {
			t.Errorf("got %v and %v", diags, err)
		}
	})
}

var schedules = flag.Int("schedules", 512, "how many schedules TestNoFalseAlarm plays")

func TestNoFalseAlarm(t *testing.T) {
	for seed := range uint64(*schedules) {
		random := rand.New(rand.NewPCG(seed, 0))
		data := make([]byte, random.IntN(700))
		for i := range data {
			data[i] = byte(random.Uint32())
		}
		playCorrectly(t, data, uint8(seed))
		if t.Failed() {
			t.Fatalf("that was seed %d", seed)
		}
	}
}

func FuzzNoFalseAlarm(f *testing.F) {
	f.Add([]byte("Any bytes are a schedule, and more bytes are a longer one."), uint8(0))
	f.Fuzz(playCorrectly)
}

// playCorrectly plays a schedule on a correct runtime with no option, in a way
// that the bits of variant choose.
func playCorrectly(t *testing.T, data []byte, variant uint8) {
	bit := func(n int) bool { return variant>>n&1 == 1 }
	extended, shutdown, cancels, converts, harsh := bit(0), bit(1), bit(2), bit(3), bit(4) && bit(5)
	ops := et.DecodeSchedule(data)
	if extended {
		ops = et.DecodeExtendedSchedule(data)
	}
	synctest.Test(t, func(t *testing.T) {
		rt, contexts := newRuntime(nil, mistakes{}), map[addrs.AbsResourceInstance][]context.CancelFunc{}
		defer rt.rec.Release()
		for i, op := range ops {
			et.Advance(nil, op.After)
			switch {
			case op.Kind == et.OpOpen:
				ctx, cancel := context.WithCancel(t.Context())
				contexts[op.Addr] = append(contexts[op.Addr], cancel)
				if !bit(7) {
					op.Script.DependsOn = op.DependsOn
				}
				if harsh { // what no decoded schedule has
					op.Script.Backend.DownAfter, op.Script.Backend.DownFor = time.Duration(len(ops))*time.Second, 8*time.Second
					op.Script.Close.Final = i%2 == 0
				}
				rt.open(ctx, op.Addr, op.Script)
			case op.Kind == et.OpCloseInstances:
				rt.diags = append(rt.diags, rt.tracker.CloseInstances(t.Context(), op.Addr.ConfigResource())...)
			case op.Kind == et.OpCancel && cancels:
				rt.rec.Cancel(op.Addr)
				for _, cancel := range contexts[op.Addr] {
					cancel()
				}
			}
		}
		var diags hcl.Diagnostics
		if shutdown {
			diags = rt.rec.Shutdown(t.Context(), rt.finish)
		} else {
			diags = rt.finish(t.Context())
		}
		for i := 0; converts && i < len(diags); i++ {
			detail := diags[i].Detail
			if bit(6) {
				detail = diags[i].Extra.(*ephemeral.DiagnosticExtra).Detail // without the address
			}
			diags[i] = &hcl.Diagnostic{Severity: diags[i].Severity, Summary: diags[i].Summary, Detail: detail}
		}
		if err := rt.rec.Check(diags); err != nil {
			t.Errorf("%v\n\n%s\n%v", err, rt.rec.Timeline(), diags.Errs())
		}
	})
}

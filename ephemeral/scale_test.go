package ephemeral_test

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

// inert is an Impl that is never renewed, and closes as its function says.
type inert struct {
	ephemeral.ResourceInstance
	close func(private []byte) hcl.Diagnostics
}

func (i *inert) Close(_ context.Context, private []byte) hcl.Diagnostics {
	if i.close == nil {
		return nil
	}
	return i.close(private)
}

func registerMany(t testing.TB, r *ephemeral.Resources, n int, reg registration) {
	a := addr("many")
	for i := range n {
		a.Resource.Key = addrs.IntKey(i)
		if diags := r.RegisterInstance(t.Context(), a, reg); diags != nil {
			t.Fatal(diags)
		}
	}
}

// panicking has 4 KiB of private data, and a Close that panics with some of it.
func panicking() registration {
	return registration{Private: bytes.Repeat([]byte("hunter2 "), 512), Impl: &inert{close: func(private []byte) hcl.Diagnostics {
		panic("cannot revoke " + string(private[:900]))
	}}}
}

// TestIntegrationC11 holds the same case to its bound on the real clock.
func TestC11RedactionIsCapped(t *testing.T) {
	const n = 10_000
	inWorld(t, func(w *world) {
		registerMany(t, w.Resources, n, panicking())
		diags, withheld := w.close(), 0
		for _, d := range diags {
			if d.Summary != "Close crashed" || strings.Contains(d.Detail, "hunter2") || !strings.Contains(d.Detail, "scale_test.go") {
				t.Fatalf("got %v", d)
			}
			if strings.Contains(d.Detail, "(withheld)") {
				withheld++
			}
		}
		if len(diags) != n || !strings.Contains(diags[0].Detail, "cannot revoke(redacted)") || withheld < n-100 {
			t.Errorf("%d diagnostics, %d withheld; the first is %v", len(diags), withheld, diags[0])
		}
	}, ephemeral.WithShutdownTimeout(second))
}

func TestC11LargeSecretsAreWithheld(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		huge := strings.Repeat("hunter2 ", 1<<17)
		for name, reg := range map[string]registration{"private": {Private: []byte(huge)}, "value": {Value: cty.StringVal(huge)}} {
			reg.RenewAt = time.Now()
			reg.Impl = &struct{ ephemeral.ResourceInstance }{} // both methods panic
			w.wantDiags(w.RegisterInstance(w.t.Context(), addr(name), reg))
		}
		w.at(0)
		diags := w.close()
		w.wantDiags(diags, "error panic private: Renewal crashed", "error panic private: Close crashed",
			"error panic value: Renewal crashed", "error panic value: Close crashed")
		for _, d := range diags {
			if !strings.Contains(d.Detail, "panicked in ") || !strings.Contains(d.Detail, "): (withheld)") {
				t.Errorf("got %v", d)
			}
		}
	})
}

func TestC11LongMessagesAreCut(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		long := hcl.Diagnostics{{Severity: hcl.DiagError, Detail: strings.Repeat("é", 4<<20)}}
		registerMany(t, w.Resources, 1000, registration{Impl: &inert{close: func([]byte) hcl.Diagnostics { return long }}})
		diags := w.close()
		first, last := diags[0], diags[999]
		if !strings.HasSuffix(first.Detail, long[0].Detail) || len(last.Detail) > 2000 || last.Extra.(*ephemeral.DiagnosticExtra).Detail != long[0].Detail {
			t.Errorf("the first has %d bytes, and the last %d", len(first.Detail), len(last.Detail))
		}
	})
}

func TestD1OriginalDetail(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		w.open("a", spec{close: takes(0, hcl.Diagnostics{{Severity: hcl.DiagError, Detail: "Denied."}})})
		w.open("b", spec{private: "hunter2", close: func(context.Context) hcl.Diagnostics { panic("hunter2") }})
		diags := w.close()
		for i, suffix := range []string{"Denied.", "(redacted). The lease may still be open."} {
			extra := diags[i].Extra.(*ephemeral.DiagnosticExtra)
			if !strings.HasSuffix(extra.Detail, suffix) || diags[i].Detail != extra.Addr.String()+": "+extra.Detail {
				t.Errorf("%q has the original %q", diags[i].Detail, extra.Detail)
			}
		}
	})
}

// fanIn registers n resources, and n more that each depend on all of those.
func fanIn(t testing.TB, n int) {
	r, reg := ephemeral.NewResources(), registration{Impl: new(inert)}
	register := func(name string, i int) addrs.ConfigResource {
		a := addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: "t", Name: fmt.Sprint(name, i)}.Instance(addrs.NoKey).Absolute(addrs.RootModuleInstance)
		if diags := r.RegisterInstance(t.Context(), a, reg); diags != nil {
			t.Fatal(diags)
		}
		return a.ConfigResource()
	}
	inputs := make([]addrs.ConfigResource, n)
	for i := range inputs {
		inputs[i] = register("input", i)
	}
	reg.DependsOn = inputs
	for i := range n {
		register("dependent", i)
	}
	if diags := r.Close(t.Context()); diags != nil {
		t.Fatal(diags)
	}
}

func TestOneDependsOnTakesLinearMemory(t *testing.T) {
	allocated := func(n int) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		fanIn(t, n)
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if small, large := allocated(50), allocated(500); large > 15*small {
		t.Errorf("%d bytes, and %d for ten times the size", small, large)
	}
}

func BenchmarkOneDependsOn(b *testing.B) {
	for _, n := range []int{300, 3000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				fanIn(b, n)
			}
		})
	}
}

func TestC5DependsOnMayBeReused(t *testing.T) {
	inWorld(t, func(w *world) {
		list := make([]addrs.ConfigResource, 100)
		for i, name := range []string{"a", "b"} {
			w.open(name, spec{})
			list[7] = block(name)
			reg := w.registration("on_"+name, spec{close: takes(time.Duration(i+1)*second, nil)})
			reg.DependsOn = list
			w.wantDiags(w.RegisterInstance(w.t.Context(), addr(fmt.Sprintf("dependent[%d]", i)), reg))
		}
		clear(list)
		w.wantDiags(w.close())
		w.wantCalls("0s close on_a", "0s close on_b", "1s close a", "2s close b")
	})
}

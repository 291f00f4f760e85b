package ephemeral_test

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
)

// A reopenFunc runs at the start of each Reopen. It may change the successor's
// spec, take time, and make the attempt fail.
type reopenFunc = func(ctx context.Context, attempt int, next *spec) hcl.Diagnostics

// replaceable opens an instance that opts in. Its generations are named a0, a1 and
// so on, and each has as its value that name and the values that it was opened
// from, as in "b1(a1)".
func (w *world) replaceable(name string, s spec, before reopenFunc) {
	w.t.Helper()
	var attempts, generations atomic.Int64
	open := func(s spec) registration {
		generation := fmt.Sprint(name, generations.Add(1)-1)
		reg := w.registration(generation, s)
		var inputs []string
		for _, dep := range s.dependsOn {
			if val, _ := w.InstanceValue(addr(dep)); val.IsKnown() && dep != name {
				first, _, _ := strings.Cut(val.AsString(), "(")
				inputs = append(inputs, first)
			}
		}
		reg.Value = cty.StringVal(cmp.Or(s.value, generation))
		if inputs != nil && s.value == "" {
			reg.Value = cty.StringVal(generation + "(" + strings.Join(inputs, " ") + ")")
		}
		return reg
	}
	reg := open(s)
	reg.Reopen = func(ctx context.Context) (registration, hcl.Diagnostics) {
		w.log("reopen", name, nil)
		next := s
		var diags hcl.Diagnostics
		if before != nil {
			diags = before(ctx, int(attempts.Add(1)), &next)
		}
		if diags.HasErrors() {
			return registration{}, diags
		}
		reg := open(next)
		reg.Impl.(*stub).openedWith = ctx
		return reg, diags
	}
	if s.ctx == nil {
		s.ctx = w.t.Context()
	}
	w.wantDiags(w.RegisterInstance(s.ctx, addr(name), reg))
}

func opensIn(d time.Duration) reopenFunc {
	return func(context.Context, int, *spec) hcl.Diagnostics {
		time.Sleep(d)
		return nil
	}
}

func failsFirst(n int) reopenFunc {
	return func(_ context.Context, attempt int, _ *spec) hcl.Diagnostics {
		if attempt <= n {
			return failure("no")
		}
		return nil
	}
}

// lastsForEver makes the successor one that never ends.
func lastsForEver(_ context.Context, _ int, next *spec) hcl.Diagnostics {
	*next = spec{dependsOn: next.dependsOn}
	return nil
}

func (w *world) wantValue(name, want string) {
	w.t.Helper()
	if val, live := w.InstanceValue(addr(name)); !live || !val.RawEquals(cty.StringVal(want)) {
		w.t.Errorf("at %v, %s is %#v, live %v; want %s", time.Since(w.start), name, val, live, want)
	}
}

// wantWave waits for the next wave, and checks when it came and what it replaced.
func (w *world) wantWave(at time.Duration, names string) *ephemeral.Wave {
	w.t.Helper()
	wave := w.nextWave(names)
	w.wantTime(at)
	return wave
}

func (w *world) nextWave(names string) *ephemeral.Wave {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), 24*time.Hour)
	defer cancel()
	wave, err := w.NextWave(ctx)
	if err != nil {
		w.t.Fatalf("no wave of %s: %v", names, err)
	}
	if got := strings.ReplaceAll(fmt.Sprint(wave.Replaced), "ephemeral.t.", ""); got != "["+names+"]" {
		w.t.Errorf("the wave at %v replaced %s, want %s", time.Since(w.start), got, names)
	}
	return wave
}

func (w *world) release(wave *ephemeral.Wave) hcl.Diagnostics { return wave.Release(w.t.Context()) }

// steadyRetries makes every wait before a retry exactly one second.
func steadyRetries(opts ...ephemeral.Option) []ephemeral.Option {
	return append(opts, ephemeral.WithRetryBackoff(time.Second, time.Second), ephemeral.WithMinRenewInterval(time.Second))
}

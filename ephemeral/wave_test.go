package ephemeral_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

func TestP5DependentsFollowOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		slow := takes(second, nil)
		// Dependents come first, to show that the order of registration is not relied on.
		w.replaceable("d", spec{expiry: 59 * second, dependsOn: []string{"c", "a"}, close: slow}, opensIn(second))
		w.replaceable("c", spec{dependsOn: []string{"a", "b"}, close: slow}, opensIn(second))
		w.replaceable("a", spec{expiry: 54 * second}, opensIn(second))
		w.replaceable("b", spec{expiry: minute}, opensIn(3*second))
		w.replaceable("later", spec{expiry: 73 * second}, nil)
		wave := w.wantWave(41*second, "a b c d")
		w.wantValue("c", "c1(a1 b1)")
		w.wantValue("d", "d1(c1 a1)")
		w.wantCalls("36s reopen a", "36s reopen b", "39s reopen c", "40s reopen d")
		w.wantDiags(w.release(wave))
		w.wantCalls("41s close d0", "42s close c0", "43s close a0", "43s close b0")
		w.wantDiags(w.close())
	})
}

func TestP5InputReplacedDuringReopen(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		w.replaceable("a", spec{renewIn: 41 * second, renew: replies(failure("no"))}, lastsForEver)
		w.replaceable("b", spec{expiry: minute, dependsOn: []string{"a"}}, opensIn(2*second))
		wave := w.wantWave(44*second, "a b")
		w.wantCalls("40s reopen b", "41s renew a0", "41s reopen a", "42s reopen b")
		w.wantDiags(w.release(wave), "warning provider a: no")
		w.wantCalls("44s close b0", "44s close b1", "44s close a0")
		w.wantDiags(w.close())
	}, ephemeral.WithMinRenewInterval(0))
}

// The tracker cannot see whether an instance was opened before or after its input was replaced.
func TestP5RegisteredBeforeTheRelease(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, lastsForEver)
		first := w.wantWave(40*second, "a")
		w.replaceable("unsure", spec{dependsOn: []string{"a"}}, opensIn(second))
		w.wantDiags(w.release(first))
		w.replaceable("sure", spec{dependsOn: []string{"a"}}, nil)
		w.wantDiags(w.release(w.wantWave(41*second, "unsure")))
		w.wantCalls("40s reopen a", "40s reopen unsure", "41s close unsure0", "41s close a0")
		w.wantDiags(w.close())
	})
}

func TestP5WaveOutlastsAFailure(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, opensIn(second/2))
		w.replaceable("b", spec{expiry: minute}, failsFirst(3))
		w.replaceable("c", spec{dependsOn: []string{"a", "b"}}, nil)
		wave := w.wantWave(42*second+second/2, "a b c")
		w.wantCalls("40s reopen a", "40s reopen b", "40.5s reopen b", "41.5s reopen b", "42.5s reopen b", "42.5s reopen c")
		w.wantDiags(w.release(wave), "warning provider b x3: no")
		w.wantDiags(w.close())
	}, steadyRetries()...)
}

func TestP5WaveDoesNotWaitForEver(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, lastsForEver)
		w.replaceable("b", spec{expiry: minute}, failsFirst(1000))
		w.replaceable("c", spec{dependsOn: []string{"a", "b"}}, nil)
		w.wantWave(50*second, "a c") // halfway to the expiry of a0
		w.wantValue("c", "c1(a1 b0)")
		_ = w.close()
	})
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, lastsForEver)
		w.replaceable("hung", spec{expiry: minute}, func(context.Context, int, *spec) hcl.Diagnostics {
			<-w.never
			return failure("no")
		})
		w.wantWave(50*second, "a") // the call is given up then, having had half the time left
		_ = w.close()
	})
}

func TestP5OneWaveAfterAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range 5 {
			w.replaceable(fmt.Sprintf("a[%d]", i), spec{renewIn: minute, renew: replies(failure("no"))}, func(ctx context.Context, n int, next *spec) hcl.Diagnostics {
				if time.Since(w.start) < 10*minute {
					return failure("no")
				}
				return lastsForEver(ctx, n, next)
			})
		}
		if diags := w.release(w.nextWave("a[0] a[1] a[2] a[3] a[4]")); !diags.HasErrors() {
			t.Errorf("the job had no lease for four minutes, and heard only %v", diags)
		}
		w.wantDiags(w.close())
	})
}

func TestP5FailingRenewalsEndTogether(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{renewIn: minute, renew: replies(failure("no"))}, lastsForEver)
		w.replaceable("b", spec{renewIn: 62 * second, renew: replies(failure("no"))}, lastsForEver)
		w.wantWave(63*second, "a b")
		_ = w.close()
	}, steadyRetries()...)
}

func TestP5OldInputsStayOpenForWhatUsesThem(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, nil)
		w.replaceable("b", spec{dependsOn: []string{"a"}}, nil)
		w.open("fixed", spec{dependsOn: []string{"b"}})
		w.wantDiags(w.release(w.wantWave(40*second, "a b")))
		w.wantDiags(w.release(w.wantWave(80*second, "a b")))
		w.wantCalls("40s reopen a", "40s reopen b", "1m20s reopen a", "1m20s reopen b", "1m20s close b1", "1m20s close a1")
		w.wantDiags(w.CloseInstances(w.t.Context(), block("fixed")))
		if got, want := w.takeLines(), []string{"1m20s close fixed", "1m20s close b0", "1m20s close a0"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		w.wantDiags(w.close())
	})
}

func TestP5LargeWave(t *testing.T) {
	const n = 300
	inWorld(t, func(w *world) {
		var opens, running, most atomic.Int32
		register := func(name string, expiry time.Duration, dependsOn []addrs.ConfigResource) {
			reg := w.registration(name, spec{expiry: expiry})
			reg.DependsOn = dependsOn
			reg.Reopen = func(context.Context) (registration, hcl.Diagnostics) {
				opens.Add(1)
				w.mu.Lock()
				most.Store(max(most.Load(), running.Add(1)))
				w.mu.Unlock()
				defer running.Add(-1)
				time.Sleep(second)
				return w.registration(name+" again", spec{}), nil
			}
			w.wantDiags(w.RegisterInstance(w.t.Context(), addr(name), reg))
		}
		var inputs []addrs.ConfigResource
		for i := range n {
			inputs = append(inputs, block(fmt.Sprint("a", i)))
			register(fmt.Sprint("a", i), time.Hour+time.Duration(i)*time.Millisecond, nil)
		}
		for i := range n {
			register(fmt.Sprintf("b[%d]", i), 0, inputs)
		}
		wave, err := w.NextWave(w.t.Context())
		if err != nil || len(wave.Replaced) != 2*n || opens.Load() != 2*n || most.Load() != 256 {
			t.Fatalf("%d opens, %d at once: %v", opens.Load(), most.Load(), err)
		}
		w.wantDiags(w.release(wave))
		closes := w.takeLines()
		if len(closes) != 2*n || slices.ContainsFunc(closes[:n], func(line string) bool { return !strings.Contains(line, "close b") }) {
			t.Errorf("%d closes, or not dependents first", len(closes))
		}
		w.wantDiags(w.close())
	})
}

// Closing b completes the wave, but its successor still has to be closed through a0.
func TestP6OldInputStaysOpenForACancelledReopen(t *testing.T) {
	for takes, want := range map[time.Duration][]string{
		5 * second:  {"42s close b0", "45s close b1", "45s close a0"},
		15 * second: {"42s close b0", "52s close a0", "55s close b1"},
	} {
		inCappedWorld(t, func(w *world) {
			w.replaceable("a", spec{renewIn: 41 * second, renew: func(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) {
				return nil, failure("no")
			}}, lastsForEver)
			w.replaceable("b", spec{expiry: minute, dependsOn: []string{"a"}}, opensIn(takes))
			w.at(42 * second)
			w.wantCalls("40s reopen b", "41s renew a0", "41s reopen a")
			closed := async(func() hcl.Diagnostics { return w.CloseInstances(w.t.Context(), block("b")) })
			_ = w.release(w.wantWave(42*second, "a"))
			_ = closed()
			w.at(minute)
			w.wantCalls(want...)
			_ = w.close()
		})
	}
}

// The successor of b is opened from a1, which b0 never used.
func TestP6LaterInputStaysOpenForACancelledReopen(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, nil)
		w.replaceable("b", spec{dependsOn: []string{"a"}}, opensIn(45*second))
		w.at(81 * second)
		w.wantCalls("40s reopen a", "40s reopen b", "1m20s reopen a")
		closed := async(func() hcl.Diagnostics { return w.CloseInstances(w.t.Context(), block("b")) })
		w.wantDiags(w.release(w.nextWave("a")))
		w.wantDiags(closed())
		w.wantCalls("1m21s close b0", "1m25s close b1", "1m25s close a0", "1m25s close a1")
		w.wantDiags(w.close())
	})
}

func TestP5DependentRegisteredDuringAReopen(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, opensIn(2*second))
		w.replaceable("slow", spec{expiry: minute}, opensIn(8*second))
		w.at(41 * second)
		w.replaceable("b", spec{dependsOn: []string{"a"}}, nil)
		w.wantWave(48*second, "a b slow")
		w.wantCalls("40s reopen a", "40s reopen slow", "42s reopen b")
		w.wantDiags(w.close())
	})
}

func TestP5WaveDoesNotWaitForWhatIsCancelled(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx, cancel := context.WithCancel(w.t.Context())
		defer cancel()
		w.replaceable("a", spec{expiry: minute}, lastsForEver)
		w.replaceable("b", spec{ctx: ctx, expiry: minute}, failsFirst(9))
		w.at(42 * second)
		cancel()
		w.wantWave(42*second, "a")
		_ = w.close()
	}, ephemeral.WithRetryBackoff(minute, minute))
}

func TestP3ReleaseExcept(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{}, nil)
		w.replaceable("b", spec{dependsOn: []string{"a"}, close: takes(second, nil)}, nil)
		var wave *ephemeral.Wave
		for range 2 {
			time.Sleep(minute)
			w.wantDiags(w.Replace(w.t.Context(), addr("a")))
			wave = w.nextWave("a b")
		}
		w.wantCalls("1m0s reopen a", "1m0s reopen b", "2m0s reopen a", "2m0s reopen b")
		w.wantDiags(wave.ReleaseExcept(w.t.Context(), map[addrs.AbsResourceInstance][]int{addr("b"): {0}}))
		w.wantCalls("2m0s close b1", "2m1s close a1")
		w.wantDiags(w.release(wave))
		w.wantCalls("2m1s close b0", "2m2s close a0")
		w.wantDiags(w.close())
	})
}

// The Close of a1 would end the lease that the user of a0 has.
func TestP7ReleaseExceptSparesTheSameLease(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{id: "x"}, func(_ context.Context, attempt int, next *spec) hcl.Diagnostics {
			if attempt > 1 {
				next.id = "y"
			}
			return nil
		})
		var wave *ephemeral.Wave
		for range 2 {
			time.Sleep(minute)
			w.wantDiags(w.Replace(w.t.Context(), addr("a")))
			wave = w.nextWave("a")
		}
		w.wantDiags(wave.ReleaseExcept(w.t.Context(), map[addrs.AbsResourceInstance][]int{addr("a"): {0}}))
		w.wantCalls("1m0s reopen a", "2m0s reopen a")
		w.wantDiags(w.release(wave))
		w.wantCalls("2m0s close a1")
		w.wantDiags(w.close())
	})
}

package ephemeral_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

const refused = ": Cannot register ephemeral resource instance"

func TestR1RefusalClosesTheImpl(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		w.open("a", spec{private: "first"})
		w.wantDiags(w.try("a", spec{private: "second", renewIn: -time.Second, close: takes(time.Second, failure("no"))}),
			"error misuse a"+refused, "error provider a: no")
		w.wantTime(time.Second)
		w.wantState("a", isLive)

		data := addr("d")
		data.Resource.Resource.Mode = addrs.DataResourceMode
		w.wantDiags(w.RegisterInstance(w.t.Context(), data, registration{Impl: &stub{w: w, name: "d"}}), "error misuse data.t.d"+refused)

		w.wantDiags(w.close())
		w.wantDiags(w.try("late", spec{close: w.hangClose}), "error misuse late"+refused, "error timeout late: Close timed out")
		w.wantTime(11 * time.Second)
		w.wantState("late", isAbsent)
		w.wantCalls("0s close a second", "1s close d", "1s close a first", "1s close late")
	})
}

func TestR1Placeholders(t *testing.T) {
	inWorld(t, func(w *world) {
		w.wantDiags(w.RegisterInstance(w.t.Context(), addr("a"), registration{RenewAt: time.Now()}), "error misuse a"+refused)
		w.wantState("a", isAbsent)
		for range 2 {
			w.wantDiags(w.RegisterInstance(w.t.Context(), addr("a"), registration{ExpiresAt: time.Now().Add(time.Second)}))
			w.wantState("a", isPending)
		}
		w.open("a", spec{})
		w.at(time.Minute)
		w.wantState("a", isLive)
		w.wantDiags(w.RegisterInstance(w.t.Context(), addr("a"), registration{}), "error misuse a"+refused)
		w.wantDiags(w.close())
		w.wantCalls("1m0s close a")
	})
}

func TestR1MistakesDoNotPanic(t *testing.T) {
	var noContext context.Context
	inWorld(t, func(w *world) {
		for _, r := range []*ephemeral.Resources{w.Resources, new(ephemeral.Resources)} {
			w.Resources = r
			w.wantState("a", isAbsent)
			w.wantDiags(w.CloseInstances(noContext, addrs.ConfigResource{}))
			pointerKey := addr("p")
			pointerKey.Resource.Key = (*addrs.IntKey)(nil)
			w.wantDiags(w.RegisterInstance(noContext, pointerKey, registration{}), "error misuse p"+refused)
			w.wantDiags(w.RegisterInstance(noContext, addr("a"), registration{Impl: (*stub)(nil), ConfigBody: (*hclsyntax.Body)(nil), RenewAt: time.Now()}))
			w.open("b", spec{close: failsOnceWith(hcl.Diagnostics{nil, {Severity: hcl.DiagError, Summary: "odd", Extra: (*ephemeral.DiagnosticExtra)(nil)}})})
			w.at(time.Since(w.start) + time.Millisecond)
			w.wantDiags(w.Close(noContext), "warning panic a: Renewal crashed", "error panic a: Close crashed", "warning provider b: odd")
		}
	}, nil, ephemeral.WithClock(nil), ephemeral.WithObserver(nil), ephemeral.WithJitterSource(nil), ephemeral.WithOutageRetries(-1),
		ephemeral.WithCloseConcurrency(-1), ephemeral.WithCloseTimeout(-1), ephemeral.WithShutdownTimeout(0))
}

func TestR2RegistrationDuringAClose(t *testing.T) {
	inWorld(t, func(w *world) {
		w.open("a[0]", spec{private: "old", close: takes(time.Second, nil)})
		w.open("a[1]", spec{})
		result := async(func() hcl.Diagnostics { return w.CloseInstances(w.t.Context(), block("a")) })
		w.open("a[0]", spec{private: "new"})
		w.wantDiags(result())
		w.wantState("a[0]", isLive)
		w.wantState("a[1]", isAbsent)
		w.wantCalls("0s close a[0] old", "0s close a[1]")

		w.wantDiags(w.CloseInstances(w.t.Context(), block("a")))
		w.wantState("a[0]", isAbsent)
		w.open("a[0]", spec{private: "third"})
		w.wantState("a[1]", isPending)
		w.wantDiags(w.close())
		w.wantCalls("1s close a[0] new", "1s close a[0] third")
	})
}

func TestR3InstanceValue(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		w.open("a[0]", spec{close: takes(time.Second, nil)})
		w.open("lost", spec{renewIn: time.Second, renew: replies(failure("no"))})
		marked := cty.ObjectVal(map[string]cty.Value{"x": cty.True.Mark("inner")}).Mark("outer")
		w.wantDiags(w.RegisterInstance(w.t.Context(), addr("marked"), registration{Value: marked}))
		w.at(time.Second)
		w.wantState("a[0]", isLive)
		w.wantState("a[1]", isPending)
		w.wantState(`a["0"]`, isPending)
		w.wantState("lost", isLost)
		w.wantState("unknown", isAbsent)
		if got, _ := w.InstanceValue(addr("marked")); !got.RawEquals(marked) {
			t.Errorf("got %#v", got)
		}
		inModule := addr("a[0]")
		inModule.Module = inModule.Module.Child("m", addrs.NoKey)
		if _, live := w.InstanceValue(inModule); live {
			t.Error("a resource of the same name in another module is live")
		}

		result := async(w.close)
		w.wantState("a[0]", isAbsent)
		w.wantState("lost", isAbsent)
		w.wantDiags(result(), "error provider lost: no")
		w.wantState("a[0]", isAbsent)
		w.wantState("a[1]", isAbsent)
	})
}

func TestR3ReadsDoNotAllocate(t *testing.T) {
	inWorld(t, func(w *world) {
		module := addrs.RootModuleInstance.Child("m", addrs.StringKey("k"))
		at := func(name string, i int) addrs.AbsResourceInstance {
			return addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: "t", Name: name}.Instance(addrs.IntKey(i)).Absolute(module)
		}
		later := time.Now().Add(time.Hour)
		w.wantDiags(w.RegisterInstance(w.t.Context(), at("a", 1000), registration{Impl: &stub{w: w}, RenewAt: later, ExpiresAt: later}))
		for _, a := range []addrs.AbsResourceInstance{at("a", 1000), at("a", 1001), at("b", 0)} {
			if n := testing.AllocsPerRun(100, func() { w.InstanceValue(a) }); n != 0 {
				t.Errorf("reading %s allocates %v times", a, n)
			}
		}
		w.wantDiags(w.close())
	})
}

// This is for the race detector as much as for the values.
func TestR3ReadsWhileTheIndexChanges(t *testing.T) {
	inWorld(t, func(w *world) {
		w.open("stays", spec{})
		stays := addr("stays")
		var readers sync.WaitGroup
		for range 2 {
			readers.Go(func() {
				for range 5000 {
					if _, live := w.InstanceValue(stays); !live {
						t.Error("an open instance was not live")
						return
					}
				}
			})
		}
		for round := range 3 {
			for i := range 200 {
				w.open(fmt.Sprintf("r%d[%d]", round, i), spec{})
			}
			w.wantDiags(w.CloseInstances(w.t.Context(), block(fmt.Sprint("r", round))))
			w.wantState(fmt.Sprintf("r%d[7]", round), isAbsent)
		}
		readers.Wait()
		w.wantDiags(w.close())
	})
}

func TestR4UserCodeNeverWaitsForItself(t *testing.T) {
	closers := map[string]func(*world, context.Context) hcl.Diagnostics{
		"Close":          func(w *world, ctx context.Context) hcl.Diagnostics { return w.Close(ctx) },
		"CloseInstances": func(w *world, ctx context.Context) hcl.Diagnostics { return w.CloseInstances(ctx, block("a")) },
	}
	for name, inner := range closers {
		t.Run(name+" from Renew", func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.open("a", spec{renewIn: time.Second, renew: func(ctx context.Context, _ renewal.Request) (*renewal.Request, hcl.Diagnostics) {
					w.wantState("a", isLive)
					w.wantDiags(inner(w, ctx))
					w.wantTime(time.Second)
					return nil, nil
				}})
				w.at(time.Minute)
				w.wantCalls("1s renew a", "1s close a")
			})
		})
		for outerName, outer := range closers {
			t.Run(name+" from within "+outerName, func(t *testing.T) {
				inWorld(t, func(w *world) {
					w.open("a[0]", spec{close: func(ctx context.Context) hcl.Diagnostics { return inner(w, ctx) }})
					w.open("a[1]", spec{renewIn: -1, renew: func(ctx context.Context, _ renewal.Request) (*renewal.Request, hcl.Diagnostics) {
						time.Sleep(time.Millisecond)
						return &renewal.Request{Private: []byte("new")}, inner(w, ctx)
					}})
					w.at(0)
					w.wantDiags(outer(w, w.t.Context()))
					w.wantTime(time.Millisecond)
					w.wantCalls("0s renew a[1]", "0s close a[0]", "1ms close a[1] new")
				})
			})
		}
	}
}

func TestR4ObserverMayClose(t *testing.T) {
	var w *world
	observer := func(ctx context.Context, e ephemeral.Event) {
		if e.Kind == ephemeral.EventLost {
			w.wantState("a", isLost)
			w.wantDiags(w.Close(ctx), "error provider a: no")
			w.log("returned", "", nil)
		}
	}
	inCappedWorld(t, func(made *world) {
		w = made
		w.open("a", spec{renewIn: time.Second, renew: replies(failure("no"))})
		w.at(time.Minute)
		w.wantCalls("1s renew a", "1s close a", "1s returned")
	}, ephemeral.WithObserver(observer))
}

func TestR4ObserverMayCloseAgain(t *testing.T) {
	var w *world
	inWorld(t, func(made *world) {
		w = made
		w.open("a", spec{close: takes(second, nil)})
		w.wantDiags(w.close())
		w.wantTime(second)
	}, ephemeral.WithObserver(func(ctx context.Context, e ephemeral.Event) {
		if e.Kind == ephemeral.EventClosing {
			w.wantDiags(w.Close(ctx))
		}
	}))
}

func TestR4NothingWaitsForAHungCall(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		w.open("renewing", spec{renewIn: -1, renew: w.hangRenew})
		w.open("closing", spec{close: w.hangClose})
		result := async(func() hcl.Diagnostics { return w.CloseInstances(w.t.Context(), block("closing")) })
		w.wantState("renewing", isLive)
		w.wantState("closing", isAbsent)
		w.open("other", spec{})
		w.wantDiags(w.CloseInstances(w.t.Context(), block("other")))
		w.wantTime(0)
		w.wantDiags(result(), "error timeout closing: Close timed out")
		w.wantDiags(w.close(), stillRenewing("renewing"))
	})
}

func TestR3ClosedStaysClosedWhileClosesOverlap(t *testing.T) {
	inWorld(t, func(w *world) {
		slow := spec{close: takes(1500*time.Millisecond, nil)}
		w.open("a[0]", slow)
		var closers sync.WaitGroup
		rounds := func(n int) int {
			for range n {
				closers.Go(func() { w.wantDiags(w.CloseInstances(w.t.Context(), block("a"))) })
				w.at(time.Since(w.start) + time.Second)
				w.open("a[1]", slow)
			}
			w.takeLines()
			return heapInUse()
		}
		if before := rounds(10); rounds(1000)-before > 100_000 {
			t.Error("memory grows with the rounds")
		}
		w.wantState("a[0]", isAbsent)
		w.wantDiags(w.close())
		closers.Wait()
	})
}

func TestR4NestedCloseStillWaitsForOthers(t *testing.T) {
	inWorld(t, func(w *world) {
		w.open("tunnel", spec{})
		w.open("login", spec{dependsOn: []string{"tunnel"}, close: takes(5*time.Second, nil)})
		w.open("x", spec{close: func(ctx context.Context) hcl.Diagnostics { return w.Close(ctx) }})
		async(func() hcl.Diagnostics { return w.CloseInstances(w.t.Context(), block("login")) })
		w.wantDiags(w.CloseInstances(w.t.Context(), block("x")))
		w.wantCalls("0s close login", "0s close x", "5s close tunnel")
	})
}

func TestR4ClosesThatCallEachOther(t *testing.T) {
	inWorld(t, func(w *world) {
		for name, other := range map[string]string{"a": "b", "b": "c", "c": "a"} {
			w.open(name, spec{close: func(ctx context.Context) hcl.Diagnostics {
				time.Sleep(time.Second)
				return w.CloseInstances(ctx, block(other))
			}})
			go func() { w.wantDiags(w.CloseInstances(w.t.Context(), block(name))) }()
		}
		w.at(0)
		w.wantDiags(w.close())
		w.wantTime(time.Second)
	})
}

package ephemeral_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
)

// heard returns an option that notes the events of the given kinds, as in "40s lost".
func heard(events *[]string, kinds ...ephemeral.EventKind) ephemeral.Option {
	return ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) {
		if slices.Contains(kinds, e.Kind) {
			*events = append(*events, fmt.Sprint(e.Time.Sub(e.Time.Truncate(24*time.Hour)), " ", e.Kind))
		}
	})
}

func TestP2OneDrawMakesAllLeasesEarly(t *testing.T) {
	for draw, at := range map[seed]time.Duration{50: 37 * second, 100: 34 * second} {
		inWorld(t, func(w *world) {
			w.replaceable("a", spec{expiry: minute}, nil)
			w.replaceable("b", spec{expiry: 10 * minute}, nil)
			w.wantWave(at, "a")
			w.wantDiags(w.closeInstances("a"))
			w.wantWave(10*at, "b")
			w.wantDiags(w.close())
		}, ephemeral.WithJitterSource(draw))
	}
}

func TestP2FinalRenewalAndAliveReplaceAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		alive, cut := context.WithCancelCause(w.t.Context())
		w.replaceable("revoked", spec{expiry: time.Hour, renewIn: second, renew: replies(finalFailure("gone"))}, lastsForEver)
		w.replaceable("tunnel", spec{alive: alive}, lastsForEver)
		w.open("fixed", spec{alive: alive})
		w.wantDiags(w.release(w.wantWave(second, "revoked")), "warning provider revoked: gone")
		w.at(minute)
		cut(errors.New("the provider died"))
		w.wantDiags(w.release(w.wantWave(minute, "tunnel")), "warning provider tunnel: Lease lost")
		w.at(minute) // each lease hears of the cut on a goroutine of its own
		w.open("late", spec{alive: alive})
		w.wantState("fixed", isLost)
		w.wantState("late", isLost)
		diags := w.close()
		w.wantDiags(diags, "error provider fixed: Lease lost", "error provider late: Lease lost")
		if !strings.Contains(diags[0].Detail, "the provider died") {
			t.Errorf("the cause is not in %q", diags[0].Detail)
		}
	})
}

func TestP2ReplaceAtJustAfterTheExpiry(t *testing.T) {
	rotated := spec{expiry: 10 * second, replaceIn: 11 * second}
	var events []string
	inWorld(t, func(w *world) {
		w.replaceable("a", rotated, opensIn(second))
		for i := range time.Duration(10) {
			w.wantDiags(w.release(w.wantWave((i+1)*12*second, "a")))
		}
		w.at(130*second + second/2)
		w.wantState("a", `cty.StringVal("a10") false`)
		w.wantDiags(w.close(), "warning expired a: Lease expired")
	}, heard(&events, ephemeral.EventLost))
	inWorld(t, func(w *world) {
		w.replaceable("a", rotated, failsFirst(20))
		w.wantWave(31*second, "a")
		w.wantDiags(w.close(), "warning provider a x20: no", "error expired a: Lease expired")
	}, steadyRetries(heard(&events, ephemeral.EventLost))...)
	if !slices.Equal(events, []string{"10s lost"}) {
		t.Errorf("the observer should hear only of the second gap, and heard %q", events)
	}
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute, replaceIn: 5 * minute}, nil)
		w.wantWave(40*second, "a")
		w.wantDiags(w.close())
	})
}

func TestD4APlannedGapThatLastsTooLongIsALoss(t *testing.T) {
	const expired = "error expired a: Lease expired"
	rotated := spec{expiry: 10 * second, replaceIn: 11 * second}
	cancelledAt := func(at time.Duration) func(*world) {
		return func(w *world) {
			ctx, cancel := context.WithCancel(w.t.Context())
			s := rotated
			s.ctx = ctx
			w.replaceable("a", s, nil)
			w.at(at)
			cancel()
		}
	}
	for name, c := range map[string]struct {
		begin func(*world)
		want  []string
	}{
		"slow":                     {func(w *world) { w.replaceable("a", rotated, opensIn(20*second)) }, []string{expired}},
		"cancelled before the gap": {cancelledAt(5 * second), []string{expired}},
		"cancelled in the gap":     {cancelledAt(10*second + second/2), []string{expired}},
		"hung": {func(w *world) {
			w.replaceable("a", rotated, func(ctx context.Context, _ int, _ *spec) hcl.Diagnostics {
				<-ctx.Done()
				return failure(ctx.Err().Error())
			})
		}, []string{expired}},
	} {
		t.Run(name, func(t *testing.T) {
			var delays []time.Duration
			inWorld(t, func(w *world) {
				c.begin(w)
				w.at(40 * second)
				w.wantDiags(w.close(), c.want...)
			}, ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) {
				if e.Kind == ephemeral.EventLost {
					delays = append(delays, time.Since(e.Time).Round(second))
				}
			}))
			if want := []time.Duration{16 * second}; !slices.Equal(delays, want) {
				t.Errorf("the observer heard of losses after %v, want %v", delays, want)
			}
		})
	}
}

func TestD4ARefusalLeavesNoPlannedGap(t *testing.T) {
	for _, closeAt := range []time.Duration{12 * second, 40 * second} {
		for _, beforeExpiry := range []bool{true, false} {
			var heardAt []time.Duration
			var start time.Time
			inWorld(t, func(w *world) {
				start = w.start
				w.replaceable("a", spec{expiry: 10 * second, replaceIn: 11 * second}, func(context.Context, int, *spec) hcl.Diagnostics {
					return finalFailure("never")
				})
				if beforeExpiry {
					w.wantDiags(w.Replace(w.t.Context()), "error provider a: never")
				}
				w.at(closeAt)
				w.wantDiags(w.close(), "error expired a: Lease expired", "error provider a: never")
			}, ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) {
				if e.Kind == ephemeral.EventLost {
					heardAt = append(heardAt, time.Since(start).Round(second))
				}
			}))
			want := []time.Duration{11 * second}
			if beforeExpiry {
				want[0] = 10 * second
			}
			if !slices.Equal(heardAt, want) {
				t.Errorf("the observer heard of losses at %v, want %v", heardAt, want)
			}
		}
	}
}

func TestD4ASuccessorDoesNotUndoARefusal(t *testing.T) {
	for _, replaced := range []string{"a", "input"} {
		for _, beforeExpiry := range []bool{true, false} {
			inWorld(t, func(w *world) {
				refused := false
				w.replaceable("input", spec{}, lastsForEver)
				w.replaceable("a", spec{expiry: 10 * second, replaceIn: 11 * second, dependsOn: []string{"input"}},
					func(ctx context.Context, n int, next *spec) hcl.Diagnostics {
						if !refused {
							refused = true
							return finalFailure("never")
						}
						return lastsForEver(ctx, n, next)
					})
				if beforeExpiry {
					w.wantDiags(w.Replace(w.t.Context(), addr("a")), "error provider a: never")
				}
				w.at(25 * second) // in time, but for the refusal
				w.wantDiags(w.Replace(w.t.Context(), addr(replaced)))
				w.wantDiags(w.close(), "warning provider a: never", "error expired a: Lease expired")
			})
		}
	}
}

func TestD4TheSameLeaseAgainPlansItsGapsAfresh(t *testing.T) {
	var events []string
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{value: "v", expiry: 10 * second, replaceIn: 11 * second}, func(_ context.Context, n int, _ *spec) hcl.Diagnostics {
			if n == 1 {
				return finalFailure("never")
			}
			return nil
		})
		w.wantDiags(w.Replace(w.t.Context(), addr("a")), "error provider a: never")
		w.at(2 * second)
		w.wantDiags(w.Replace(w.t.Context(), addr("a")), "warning provider a: Lease not replaced")
		w.at(35 * second)
		w.wantDiags(w.close(), "warning provider a: never")
	}, heard(&events, ephemeral.EventLost))
	if len(events) > 0 {
		t.Errorf("the observer heard of %v", events)
	}
}

func TestD4APlannedGapEndsWhileTheMachineSleeps(t *testing.T) {
	for _, awake := range []time.Duration{0, second} {
		var events []string
		sleepy := &sleepyClock{Clock: clock.New()}
		inWorld(t, func(w *world) {
			w.replaceable("a", spec{expiry: 10 * second, replaceIn: 11 * second}, failsFirst(20))
			w.at(10*second + second/2)
			sleepy.slept.Store(int64(time.Hour))
			want := []string{"error expired a: Lease expired"}
			if awake > 0 {
				w.at(10*second + second/2 + awake)
				want = append(want, "error provider a: no")
			}
			w.wantDiags(w.close(), want...)
		}, steadyRetries(ephemeral.WithClock(sleepy), heard(&events, ephemeral.EventLost, ephemeral.EventReplaceRetrying))...)
		if len(events) == 0 || events[0] != "10s lost" {
			t.Errorf("%v after waking, the observer had heard %q, want the loss first", awake, events)
		}
	}
}

func TestD4APlannedGapSurvivesAClockSetBack(t *testing.T) {
	var events []string
	sleepy := &sleepyClock{Clock: clock.New()}
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: 10 * second, replaceIn: 11 * second}, nil)
		w.at(10*second + second/2)
		sleepy.slept.Store(int64(-second))
		w.wantDiags(w.close(), "warning expired a: Lease expired")
	}, ephemeral.WithClock(sleepy), heard(&events, ephemeral.EventLost))
	if len(events) > 0 {
		t.Errorf("the observer heard %q, want nothing", events)
	}
}

func TestD4AClockSetBackDoesNotProlongAGap(t *testing.T) {
	for opening, want := range map[time.Duration][]string{second: nil, 20 * second: {"error expired a: Lease expired"}} {
		sleepy := &sleepyClock{Clock: clock.New()}
		inWorld(t, func(w *world) {
			w.replaceable("a", spec{expiry: 10 * second, replaceIn: 11 * second}, func(ctx context.Context, n int, next *spec) hcl.Diagnostics {
				time.Sleep(opening)
				return lastsForEver(ctx, n, next)
			})
			w.at(10*second + second/2)
			sleepy.slept.Store(int64(-time.Hour))
			w.wantWave(11*second+opening, "a")
			w.wantDiags(w.close(), want...)
		}, ephemeral.WithClock(sleepy))
	}
}

func TestD4AGapIsJudgedWhenTheCloseBegins(t *testing.T) {
	const planned, late = "warning expired a: Lease expired", "error expired a: Lease expired"
	for name, c := range map[string]struct {
		at, wait time.Duration // when Close is called, and how long the dependents take
		want     []string
	}{
		"closed before the gap":     {8 * second, second, nil},
		"waits into the gap":        {9*second + second/2, second, []string{planned}},
		"waits through the gap":     {9*second + second/2, 18 * second, []string{planned}},
		"begins at the expiry":      {10 * second, 0, []string{planned}},
		"waits until after it":      {10*second + second/2, 18 * second, []string{planned}},
		"cancels a Reopen":          {12 * second, 0, []string{planned, "warning provider a: signal: killed"}},
		"begins only after the gap": {27 * second, 0, []string{late, "error provider a: signal: killed"}},
	} {
		t.Run(name, func(t *testing.T) {
			var events []string
			inWorld(t, func(w *world) {
				w.replaceable("a", spec{expiry: 10 * second, replaceIn: 11 * second}, func(ctx context.Context, _ int, _ *spec) hcl.Diagnostics {
					<-ctx.Done()
					return failure("signal: killed")
				})
				w.open("b", spec{dependsOn: []string{"a"}, close: takes(c.wait/2, nil)})
				w.open("c", spec{dependsOn: []string{"b"}, close: takes(c.wait/2, nil)})
				w.at(c.at)
				w.wantDiags(w.close(), c.want...)
			}, heard(&events, ephemeral.EventLost))
			if (len(events) > 0) != slices.Contains(c.want, late) {
				t.Errorf("the observer heard %q", events)
			}
		})
	}
}

func TestD4AFailedReopenDoesNotEndAGap(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: 10 * second, replaceIn: 11 * second}, failsFirst(1))
		w.at(11*second + second/2)
		w.wantDiags(w.close(), "warning expired a: Lease expired", "warning provider a: no")
	}, steadyRetries()...)
}

func TestD4APlannedGapExcusesNoEarlierLoss(t *testing.T) {
	for _, replaceIn := range []time.Duration{0, 61 * second} {
		inWorld(t, func(w *world) {
			revoked := spec{expiry: minute, replaceIn: replaceIn, renewIn: second, renew: replies(finalFailure("gone"))}
			w.replaceable("a", revoked, func(ctx context.Context, n int, next *spec) hcl.Diagnostics {
				if time.Since(w.start) < 62*second {
					return failure("no")
				}
				return lastsForEver(ctx, n, next)
			})
			w.at(70 * second)
			w.wantValue("a", "a1")
			w.wantDiags(w.close(), "warning provider a x61: no", "error provider a: gone")
		}, steadyRetries()...)
	}
}

func TestP4ALateSuccessorEndsARefusal(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, func(ctx context.Context, n int, next *spec) hcl.Diagnostics {
			switch n {
			case 1:
				time.Sleep(15 * second)
				return nil
			case 2:
				return finalFailure("busy")
			}
			return lastsForEver(ctx, n, next)
		})
		w.at(10 * minute)
		w.wantValue("a", "a2")
		w.wantDiags(w.close(), "warning timeout a: Replacement timed out", "warning provider a: busy")
	}, steadyRetries()...)
}

func TestP4ALateRepetitionEndsARefusal(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute, id: "x", value: "v"}, func(_ context.Context, n int, _ *spec) hcl.Diagnostics {
			switch n {
			case 1:
				time.Sleep(15 * second)
			case 2:
				return finalFailure("busy")
			}
			return nil
		})
		w.at(10 * minute)
		w.wantValue("a", "v")
		w.wantDiags(w.close(), "warning timeout a: Replacement timed out", "warning provider a: busy")
	}, steadyRetries()...)
}

func TestP4AHungReopenLeavesTimeForAnother(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, func(ctx context.Context, n int, _ *spec) hcl.Diagnostics {
			if n == 1 {
				<-ctx.Done()
				return failure(ctx.Err().Error())
			}
			return nil
		})
		w.wantDiags(w.release(w.wantWave(51*second, "a")), "warning timeout a: Replacement timed out")
		w.wantDiags(w.close())
	}, steadyRetries()...)
}

func TestP4AReopenThatIgnoresItsContextLeavesTimeForAnother(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("input", spec{replaceIn: 2 * minute}, nil)
		w.replaceable("a", spec{expiry: minute, dependsOn: []string{"input"}}, func(ctx context.Context, n int, next *spec) hcl.Diagnostics {
			if n == 1 {
				time.Sleep(4*minute + 20*second)
			}
			return lastsForEver(ctx, n, next)
		})
		w.wantDiags(w.release(w.wantWave(51*second, "a")), "warning timeout a: Replacement timed out")
		w.wantDiags(w.release(w.wantWave(2*minute, "a input")))
		w.wantDiags(w.release(w.wantWave(4*minute, "a input")))
		w.at(5*minute + second)
		w.wantValue("a", "a3(input2)")
		// Only the input that the hung call began with has waited for it.
		calls := w.takeLines()
		if lastCall(calls, "close input1") != 4*minute || lastCall(calls, "close a4") != 5*minute || lastCall(calls, "close input0") != 5*minute {
			t.Errorf("got %q", calls)
		}
		w.wantDiags(w.close())
	}, steadyRetries()...)
}

func TestP6CloseWaitsForAReopenThatWasOvertaken(t *testing.T) {
	inWorld(t, func(w *world) {
		w.open("tunnel", spec{})
		w.replaceable("a", spec{expiry: minute, dependsOn: []string{"tunnel"}}, func(_ context.Context, n int, _ *spec) hcl.Diagnostics {
			if n == 1 {
				time.Sleep(20 * second)
			}
			return nil
		})
		w.wantNoError(w.release(w.wantWave(51*second, "a")))
		w.takeLines()
		w.wantDiags(w.close())
		w.wantCalls("51s close a1", "1m0s close a2", "1m0s close tunnel")
	}, steadyRetries()...)
}

func TestP7ReplaceDoesNotCloseARepeatedToken(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: time.Hour, value: "cached"}, func(_ context.Context, _ int, next *spec) hcl.Diagnostics {
			next.expiry -= time.Since(w.start)
			return nil
		})
		w.at(minute)
		w.wantDiags(w.Replace(w.t.Context(), addr("a")), "warning provider a: Lease not replaced")
		w.at(10 * minute)
		w.wantDiags(w.close())
		w.wantCalls("1m0s reopen a", "10m0s close a1")
	})
}

func TestP7ARejectedLeaseThatComesBackIsNotClosed(t *testing.T) {
	inWorld(t, func(w *world) {
		reg := w.registration("a0", spec{expiry: minute})
		reg.Reopen = func(context.Context) (registration, hcl.Diagnostics) {
			if time.Since(w.start) == 40*second {
				return w.registration("rejected", spec{id: "x", close: w.downUntil(45 * second)}), failure("no")
			}
			return w.registration("a1", spec{id: "x"}), nil
		}
		w.wantDiags(w.RegisterInstance(w.t.Context(), addr("a"), reg))
		w.wantWave(41*second, "a")
		w.at(time.Hour)
		if at := lastCall(w.takeLines(), "close rejected"); at > 41*second {
			t.Errorf("the lease in use was closed at %v", at)
		}
		w.wantNoError(w.close())
	}, steadyRetries()...)
}

func TestP7LeasesWithNoValueAreNotTakenForOne(t *testing.T) {
	inWorld(t, func(w *world) {
		open := func(name string) registration {
			reg := w.registration(name, spec{expiry: minute - time.Since(w.start)})
			reg.Value = cty.NilVal
			return reg
		}
		reg := open("a0")
		reg.Reopen = func(context.Context) (registration, hcl.Diagnostics) { return open("a1"), nil }
		w.wantDiags(w.RegisterInstance(w.t.Context(), addr("a"), reg))
		w.at(40 * second)
		w.wantNoError(w.close())
		w.wantCalls("40s close a1", "40s close a0")
	})
}

func TestP4WaitingForATurnIsNotTheCallsTime(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, name := range []string{"a", "b", "c"} {
			w.replaceable(name, spec{expiry: time.Hour}, opensIn(50*second))
		}
		w.wantDiags(w.release(w.wantWave(42*minute+30*second, "a b c")))
		w.wantDiags(w.close())
	}, ephemeral.WithReopenConcurrency(1))
}

func TestP4AShortLeaseIsBackSoonAfterAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: 6 * second}, func(context.Context, int, *spec) hcl.Diagnostics {
			if time.Since(w.start) < 10*minute {
				return failure("no")
			}
			return nil
		})
		w.nextWave("a")
		if late := time.Since(w.start) - 10*minute; late > 2*second {
			t.Errorf("replaced %v after the outage", late)
		}
		if !w.close().HasErrors() {
			t.Error("the job had no lease for ten minutes, and that is no error")
		}
	})
}

func TestP4FinalReopenWaitsForANewInputOrARequest(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("input", spec{expiry: time.Hour}, lastsForEver)
		w.replaceable("a", spec{expiry: minute, dependsOn: []string{"input"}}, func(context.Context, int, *spec) hcl.Diagnostics {
			return finalFailure("denied")
		})
		w.at(time.Hour)
		w.wantDiags(w.Replace(w.t.Context(), addr("a")), "error provider a: denied")
		w.wantCalls("40s reopen a", "40m0s reopen input", "40m0s reopen a", "1h0m0s reopen a")
		w.wantDiags(w.close(), "error expired a: Lease expired", "error provider a x3: denied")
	})
}

func TestD4UnneededSuccessorIsNoError(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, failsFirst(1000))
		w.at(41 * second)
		w.wantDiags(w.close(), "warning provider a x2: no")
	}, steadyRetries()...)
}

func TestP7RefreshMakesAWaveOnlyForANewValue(t *testing.T) {
	for id, closes := range map[string][]string{"kv": nil, "": {"2s close a0", "4s close a1", "6s close a2", "8s close a3"}} {
		inWorld(t, func(w *world) {
			w.done = []string{}
			w.replaceable("a", spec{replaceIn: 2 * second, id: id, value: "first"}, func(_ context.Context, n int, next *spec) hcl.Diagnostics {
				if n >= 3 {
					next.value = "second"
				}
				return nil
			})
			w.replaceable("b", spec{dependsOn: []string{"a"}}, nil)
			w.wantDiags(w.release(w.wantWave(6*second, "a b")))
			w.at(9 * second)
			w.wantValue("b", "b1(second)")
			w.wantDiags(w.close())
			w.wantCalls(append(closes, "2s reopen a", "4s reopen a", "6s reopen a", "6s reopen b", "6s close b0", "8s reopen a", "9s close b1", "9s close a4")...)
			w.wantDone("2s a0 false", "4s a1 false", "6s a2 false", "8s a3 false", "9s a4 false", "6s b0 false", "9s b1 false")
		})
	}
}

func TestP7ARepeatedTokenIsAskedForAgain(t *testing.T) {
	for _, id := range []string{"token", ""} {
		inWorld(t, func(w *world) {
			w.replaceable("a", spec{expiry: minute, id: id, value: "cached"}, func(ctx context.Context, n int, next *spec) hcl.Diagnostics {
				next.expiry -= time.Since(w.start)
				if next.expiry <= second {
					return lastsForEver(ctx, n, next)
				}
				return nil
			})
			wave := w.nextWave("a")
			calls := w.takeLines()
			if at := time.Since(w.start); at >= minute || len(calls) > 10 || !wave.ExpiresAt.Equal(w.start.Add(minute)) || strings.Contains(fmt.Sprint(calls), "close") {
				t.Errorf("replaced at %v after %q, with the expiry %v", at, calls, wave.ExpiresAt)
			}
			w.wantDiags(w.close())
			if calls := w.takeLines(); len(calls) != 2 {
				t.Errorf("two leases got %q", calls)
			}
		})
	}
}

func TestP7ASuccessorThatEndsNoLaterMakesNoWave(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, func(_ context.Context, n int, next *spec) hcl.Diagnostics {
			if n < 3 {
				next.expiry += second/2 - time.Since(w.start)
			}
			return nil
		})
		w.wantDiags(w.release(w.wantWave(42*second, "a")), "warning expired a x2: Invalid successor")
		w.wantCalls("40s reopen a", "40s close a1", "41s reopen a", "41s close a2", "42s reopen a", "42s close a0")
		w.wantDiags(w.close())
	}, steadyRetries()...)
}

func TestP7ALeaseStaysOpenForWhatWasOpenedFromItsEarlierValue(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{replaceIn: minute, id: "same"}, func(_ context.Context, n int, next *spec) hcl.Diagnostics {
			if n == 2 {
				*next = spec{id: "other"}
			}
			return nil
		})
		w.open("fixed", spec{dependsOn: []string{"a"}})
		w.at(time.Hour)
		w.wantDiags(w.closeInstances("fixed"))
		w.wantCalls("1m0s reopen a", "2m0s reopen a", "1h0m0s close fixed", "1h0m0s close a1")
		w.wantDiags(w.close())
	})
}

func TestP1Replace(t *testing.T) {
	const cannot = ": Cannot replace ephemeral resource instance"
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{renewIn: 3 * second / 2, renew: every(time.Hour)}, opensIn(second))
		w.replaceable("b", spec{dependsOn: []string{"a"}}, opensIn(second))
		w.replaceable("same", spec{id: "x", value: "x"}, nil)
		w.open("fixed", spec{})
		ctx := w.t.Context()
		w.wantDiags(w.Replace(ctx, addr("a"), addr("fixed"), addr("none")), "error misuse fixed"+cannot, "error misuse none"+cannot)
		w.wantCalls()

		w.wantDiags(w.Replace(ctx, addr("a"), addr("a")))
		w.wantTime(2 * second)
		w.wantValue("b", "b1(a1)")
		w.wantWave(2*second, "a b")

		w.wantDiags(w.Replace(ctx), "warning provider same: Lease not replaced")
		w.wantValue("b", "b2(a2)")
		w.wantWave(4*second, "a b")

		hurried, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		if diags := w.Replace(hurried, addr("b")); !diags.HasErrors() {
			t.Errorf("a call that ended early gave %v", diags)
		}
		w.wantWave(5*second, "b")

		waiting := async(func() hcl.Diagnostics { return w.Replace(ctx, addr("b")) })
		w.wantDiags(w.closeInstances("b"))
		w.wantDiags(waiting(), "error cancelled b"+cannot)
		w.wantDiags(w.close())
	})
}

func TestP1ReplaceReportsADependentThatFails(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: time.Hour}, nil)
		w.replaceable("b", spec{dependsOn: []string{"a"}}, opensIn(second))
		w.replaceable("c", spec{dependsOn: []string{"b"}}, failsFirst(1000))
		w.wantDiags(w.Replace(w.t.Context(), addr("a")), "error provider c: no")
		w.wantTime(second)
		w.wantWave(5*second, "a b")
		w.wantNoError(w.close())
		if !w.Replace(w.t.Context()).HasErrors() {
			t.Error("a closed tracker claims to have replaced everything")
		}
	})
}

func TestP1ReplaceDoesNotWaitLongForAnotherThatFails(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: time.Hour}, nil)
		w.replaceable("other", spec{replaceIn: second}, failsFirst(1000))
		w.at(minute)
		w.wantDiags(w.Replace(w.t.Context(), addr("a")))
		w.wantTime(minute + 5*second)
		w.wantNoError(w.close())
	})
}

func TestD2Leases(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, nil)
		w.replaceable("stuck", spec{expiry: 10 * second}, failsFirst(1000))
		w.open("closing", spec{close: w.downUntil(minute)})
		w.open("failing", spec{renewIn: 50 * second, renew: replies(failure("503"))})
		w.open("fine", spec{renewIn: second, renew: inTurn(replies(failure("503")), every(time.Hour))})
		w.at(50 * second)
		w.startClosing("closing")
		w.at(50*second + second/2)
		var got []string
		for _, l := range w.Leases() {
			line := fmt.Sprint(l.Addr.Resource.Resource.Name, " ", l.Generation, " ", l.State, " ", max(l.RenewAt.Sub(w.start), 0), " ", max(l.ExpiresAt.Sub(w.start), 0))
			if l.LastError != nil {
				line += " " + l.LastError.Summary
			}
			got = append(got, line)
		}
		want := []string{
			"a 0 old 0s 1m0s", "a 1 live 0s 1m40s", "closing 0 closing 0s 0s 503",
			"failing 0 live 51s 0s 503", "fine 0 live 1h0m2s 0s", "stuck 0 lost 0s 10s no",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
		_ = w.close()
		if left := w.Leases(); len(left) > 0 {
			t.Errorf("after Close: %v", left)
		}
	}, steadyRetries()...)
}

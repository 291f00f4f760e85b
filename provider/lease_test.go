package provider

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

func TestTrackedLease(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		f := startFake(t, protocol)
		if f.ProtocolVersion() != protocol {
			t.Errorf("protocol = %d", f.ProtocolVersion())
		}
		req := leaseRequest(f.Provider, "db", `
			renew_after = "1ms"
			renew { rotate = true }
			renew { warning = "mind the gap" }
			renew {
				rotate = true
				final  = true
			}`)
		reg, diags := f.Open(t.Context(), req)
		wantNone(t, diags)
		renewed := make(chan struct{}, 3)
		tracker := ephemeral.NewResources(ephemeral.WithMinRenewInterval(time.Millisecond),
			ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) {
				if e.Kind == ephemeral.EventRenewed {
					renewed <- struct{}{}
				}
			}))
		wantNone(t, tracker.RegisterInstance(t.Context(), req.Addr, reg))
		value, _ := tracker.InstanceValue(req.Addr)
		if want := cty.StringVal("secret-db").Mark(Ephemeral); !value.GetAttr("secret").RawEquals(want) {
			t.Errorf("secret = %#v", value.GetAttr("secret"))
		}
		eventually(t, "three renewals", func() bool { return len(renewed) == 3 })

		if diags := tracker.Close(t.Context()); len(diags) != 1 || diags[0].Summary != "mind the gap" || diags.HasErrors() {
			t.Errorf("Close returned %s, want the warning", render(diags))
		}
		wantNone(t, f.Stop())
		wantPrivates(t, f.journal, "renew", "db", "private-0", "private-1", "private-1")
		wantPrivates(t, f.journal, "close", "db", "private-2")
	})
}

func wantPrivates(t *testing.T, j journal, call, name string, want ...string) {
	t.Helper()
	if got := j.privates(call, name); !slices.Equal(got, want) {
		t.Errorf("%s %s got private data %q, want %q", call, name, got, want)
	}
}

// wantClosedInOrder leaves out the lease "underway", which races with the others.
func wantClosedInOrder(t *testing.T, j journal, want ...string) {
	t.Helper()
	got := slices.DeleteFunc(j.entries().Names("closed"), func(name string) bool { return name == "underway" })
	if !slices.Equal(got, want) {
		t.Errorf("closed %q, want %q", got, want)
	}
}

// slowOpen takes long enough to notice if it has been cancelled.
const slowOpen = "on_open = \"gate\"\nopen { delay = \"1s\" }"

func TestLeaseFaults(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		f := startFake(t, protocol)

		t.Run("a failed Renew leaves the private data", func(t *testing.T) {
			reg := f.lease(t, "failing", "renew { rotate = true }\nrenew { outcome = \"fail\" }")
			_, diags := reg.Impl.Renew(t.Context(), renewal.Request{})
			wantNone(t, diags)
			_, diags = reg.Impl.Renew(t.Context(), renewal.Request{})
			wantError(t, diags, ephemeral.FaultProvider, "Scripted failure")
			wantNone(t, reg.Impl.Close(t.Context(), nil))
			wantPrivates(t, f.journal, "close", "failing", "private-1")
		})

		t.Run("a hung Renew is reported once", func(t *testing.T) {
			req := leaseRequest(f.Provider, "hung", "renew_after = \"1ms\"\nrenew { outcome = \"hang\" }")
			tracker := ephemeral.NewResources(ephemeral.WithRenewTimeout(50*time.Millisecond), ephemeral.WithRetries(0))
			wantNone(t, tracker.RegisterInstance(t.Context(), req.Addr, mustPass(f.Open(t.Context(), req))))
			eventually(t, "the loss", func() bool {
				_, live := tracker.InstanceValue(req.Addr)
				return !live
			})
			wantError(t, tracker.Close(t.Context()), ephemeral.FaultTimeout)
			wantPrivates(t, f.journal, "closed", "hung", "private-0")
		})

		t.Run("a Renew whose caller gave up still rotates", func(t *testing.T) {
			reg := f.lease(t, "tardy", "on_renew = \"gate\"\nrenew {\nrotate = true\ndelay = \"1s\"\nignore_context = true\n}")
			_, diags := reg.Impl.Renew(f.cancelAtGate(t, "tardy"), renewal.Request{})
			wantError(t, diags, ephemeral.FaultCancelled)
			eventually(t, "the answer", func() bool { return !slices.Equal(reg.Impl.(lease).entry.State().Private, reg.Private) })
			wantNone(t, reg.Impl.Close(t.Context(), nil))
			wantPrivates(t, f.journal, "close", "tardy", "private-1")
		})

		t.Run("one Close, and no Renew after it", func(t *testing.T) {
			reg := f.lease(t, "raced", `close { delay = "20ms" }`)
			var closing sync.WaitGroup
			for range 4 {
				closing.Go(func() {
					if diags := reg.Impl.Close(t.Context(), nil); diags != nil || f.privates("closed", "raced") == nil {
						t.Errorf("Close returned early, or with %s", render(diags))
					}
				})
			}
			closing.Wait()
			_, diags := reg.Impl.Renew(t.Context(), renewal.Request{})
			wantError(t, diags, ephemeral.FaultMisuse, "closed")
			wantPrivates(t, f.journal, "close", "raced", "private-0")
			wantPrivates(t, f.journal, "renew", "raced")
		})

		t.Run("a Close that failed is let through again", func(t *testing.T) {
			reg := f.lease(t, "retried", "close_failures = 1")
			wantError(t, reg.Impl.Close(t.Context(), nil), ephemeral.FaultProvider, "503")
			wantNone(t, reg.Impl.Close(t.Context(), nil))
			wantNone(t, reg.Impl.Close(t.Context(), nil))
			wantPrivates(t, f.journal, "closed", "retried", "private-0")
		})

		t.Run("the expiry comes from Open and from Renew", func(t *testing.T) {
			before := time.Now()
			reg := f.lease(t, "expiring", "expires_after = \"1h\"\nrenew_after = \"1m\"\nrenew {}\nrenew { final = true }")
			if reg.ExpiresAt.Before(before.Add(time.Hour)) || reg.ExpiresAt.After(time.Now().Add(time.Hour)) {
				t.Errorf("it expires in %v", time.Until(reg.ExpiresAt))
			}
			moved, final := mustPass(reg.Impl.Renew(t.Context(), renewal.Request{})), mustPass(reg.Impl.Renew(t.Context(), renewal.Request{}))
			if !moved.ExpiresAt.After(reg.ExpiresAt) || !final.ExpiresAt.Equal(moved.ExpiresAt) {
				t.Errorf("the expiry went from %v to %v and %v", reg.ExpiresAt, moved.ExpiresAt, final.ExpiresAt)
			}
			wantNone(t, reg.Impl.Close(t.Context(), nil))
		})

		t.Run("a failed Open gets no Close", func(t *testing.T) {
			_, diags := f.try(t.Context(), "refused", `open { outcome = "fail" }`)
			wantError(t, diags, ephemeral.FaultProvider, "Scripted failure")
			if slices.Contains(f.entries().Names("close"), "") {
				t.Error("Close was sent")
			}
		})

		for result, want := range map[string]string{
			"null":       "the result is null",
			"unknown":    "the result holds an unknown value",
			"wrong_type": "the result does not match the schema",
			"garbage":    "the result does not match the schema",
			"changed":    `"result" differs from the configured value`,
			"deferred":   "a prerequisite is absent",
		} {
			t.Run("a result that is "+result+" is closed", func(t *testing.T) {
				reg, diags := f.try(t.Context(), result, fmt.Sprintf("result = %q", result))
				if result == "deferred" && len(diags) == 2 {
					diags = diags[1:] // The SDK objects first.
				}
				wantError(t, diags, ephemeral.FaultProvider, want)
				if reg.Impl != nil || strings.Contains(render(diags), "secret-") {
					t.Errorf("got an Impl, or the secret: %s", render(diags))
				}
				if got := extra(diags[0]).Addr.Resource.Resource.Name; got != result {
					t.Errorf("the diagnostic is about %q", got)
				}
				wantPrivates(t, f.journal, "closed", result, "private-0")
			})
		}

		t.Run("an Open whose caller gave up is closed", func(t *testing.T) {
			ctx := f.cancelAtGate(t, "slow")
			_, diags := f.try(ctx, "slow", slowOpen)
			wantError(t, diags, ephemeral.FaultCancelled, "OpenEphemeralResource")
			wantPrivates(t, f.journal, "closed", "slow", "private-0")

			_, diags = f.try(ctx, "slow", slowOpen)
			wantError(t, diags, ephemeral.FaultCancelled)
			wantPrivates(t, f.journal, "opening", "slow", "")
		})

		wantNone(t, f.Stop())
	})
}

func TestCallsAreBounded(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		f := startFake(t, protocol, WithCloseTimeout(slack), WithCloseRetries(0), WithStopTimeout(10*time.Second))
		const hang = "{\noutcome = \"hang\"\nignore_context = true\n}\n"
		reg := f.lease(t, "hung", "renew "+hang+"close "+hang)

		_, diags := f.try(t.Context(), "bad", "result = \"null\"\nclose "+hang)
		wantError(t, diags, ephemeral.FaultProvider, "the result is null")

		// Set only now, so that a slow machine fails no call that is meant to succeed.
		// That leaves no time to validate an Open.
		f.opts.Limits.Open, f.opts.ValidatingOpen = 500*time.Millisecond, true
		_, diags = reg.Impl.Renew(context.Background(), renewal.Request{}) // Only a context with no end gets the call timeout.
		wantError(t, diags, ephemeral.FaultTimeout, "RenewEphemeralResource", "timed out after 500ms")

		_, diags = f.try(t.Context(), "late", slowOpen)
		wantError(t, diags, ephemeral.FaultTimeout, "may yet open")
		f.openGate("late")

		f.opts.Limits.Open = slack // This Close must reach the provider before it is cancelled.
		wantError(t, reg.Impl.Close(context.Background(), nil), ephemeral.FaultTimeout, "CloseEphemeralResource")
		f.await(t, "closed", "late")

		// Nobody has yet been told that the rejected lease is open.
		wantError(t, f.Stop(), ephemeral.FaultTimeout, "ephemeral.fake_lease.bad: ")
		wantPrivates(t, f.journal, "close", "hung", "private-0")
	})
}

func TestCrash(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		f := startFake(t, protocol)
		wantNone(t, f.Err())
		_, diags := f.try(t.Context(), "bomb", "open {\noutcome = \"panic\"\nmessage = \"kaboom\"\n}")
		wantError(t, diags, ephemeral.FaultProvider, "Provider crashed", "The provider provider.test ended", "exit status 2", "panic: kaboom", "goroutine ", "never answered this Open")
		wantError(t, f.Err(), ephemeral.FaultProvider, "kaboom")
		f.lease(t, "later", "")
		wantNone(t, f.Stop())
	})
}

func TestStopDuringRenew(t *testing.T) {
	t.Parallel()
	stopDuring := func(t *testing.T, renew string, opts ...Option) (fake, hcl.Diagnostics) {
		t.Parallel()
		f := startFake(t, 6, opts...)
		f.lease(t, "tunnel", "")
		_, diags := f.lease(t, "db", "on_renew = \"gate\"\n"+renew, "tunnel").Impl.Renew(f.cancelAtGate(t, "db"), renewal.Request{})
		wantError(t, diags, ephemeral.FaultCancelled)
		return f, f.Stop()
	}
	t.Run("waits for the new private data", func(t *testing.T) {
		f, diags := stopDuring(t, "renew {\nrotate = true\ndelay = \"1s\"\n}", WithStopTimeout(patience))
		wantNone(t, diags)
		wantPrivates(t, f.journal, "close", "db", "private-1")
	})
	t.Run("or warns", func(t *testing.T) {
		f, diags := stopDuring(t, `renew { outcome = "hang" }`, WithCloseTimeout(3*time.Second), WithStopTimeout(patience))
		if len(diags) != 1 || diags.HasErrors() || !strings.Contains(diags[0].Detail, "fake_lease.db: Renew had not returned") {
			t.Errorf("Stop returned %s", render(diags))
		}
		wantClosedInOrder(t, f.journal, "db", "tunnel")
	})
}

func TestStopClosesWhatIsOpen(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		f := startFake(t, protocol, WithStopTimeout(patience))
		g := startFake(t, protocol, fakeEnv(protocol, f.journal))
		tunnel := f.lease(t, "tunnel", "")
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		wantError(t, tunnel.Impl.Close(cancelled, nil), ephemeral.FaultCancelled)
		g.lease(t, "login", `close { delay = "50ms" }`, "tunnel")
		var opening sync.WaitGroup
		opening.Go(func() {
			if _, diags := f.try(t.Context(), "underway", slowOpen); !strings.Contains(render(diags), "Provider is stopped") {
				t.Errorf("an Open during Stop returned %s", render(diags))
			}
		})
		f.await(t, "gated", "underway")
		opening.Go(func() {
			<-f.stopping
			f.openGate("underway")
		})

		wantNone(t, StopAll(f.Provider, nil, g.Provider, f.Provider))
		opening.Wait()
		wantNone(t, tunnel.Impl.Close(t.Context(), nil))
		wantPrivates(t, f.journal, "closed", "underway", "private-0")
		wantClosedInOrder(t, f.journal, "login", "tunnel")
		wantNone(t, f.Err())
		_, diags := f.try(t.Context(), "after", "")
		wantError(t, diags, ephemeral.FaultMisuse, "Provider is stopped")
	})
}

func TestSweepRenewsWhatWaitsForItsTurn(t *testing.T) {
	t.Parallel()
	f := startFake(t, 6, WithStopTimeout(patience))
	const due = `renew_after = "1ms"` + "\n"
	f.lease(t, "token", due)
	_, diags := f.lease(t, "lost", due+"renew {\noutcome = \"fail\"\nfinal = true\n}").Impl.Renew(t.Context(), renewal.Request{})
	wantError(t, diags, ephemeral.FaultProvider, "Scripted failure")
	f.lease(t, "login", "on_close = \"gate\"\nclose { delay = \"1s\" }", "token", "lost")
	stopped := make(chan hcl.Diagnostics, 1)
	go func() { stopped <- f.Stop() }()
	f.await(t, "renewed", "token")
	f.openGate("login")
	wantNone(t, <-stopped)
	wantPrivates(t, f.journal, "renew", "lost", "private-0")
}

func TestFinalFailure(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		const refuse = "{\noutcome = \"fail\"\nfinal = true\n}\n"
		f := startFake(t, protocol)
		reg := f.lease(t, "gone", "renew "+refuse+"close "+refuse)
		_, renewed := reg.Impl.Renew(t.Context(), renewal.Request{})
		for _, diags := range []hcl.Diagnostics{renewed, reg.Impl.Close(t.Context(), nil)} {
			wantError(t, diags, ephemeral.FaultProvider, "Scripted failure")
			if !extra(diags[0]).Final || strings.Contains(render(diags), "tflease: final") {
				t.Errorf("it is not final, or still has the mark: %s", render(diags))
			}
		}
		wantNone(t, f.Stop())
		wantPrivates(t, f.journal, "close", "gone", "private-0")
	})
}

func TestSameLease(t *testing.T) {
	t.Parallel()
	const same = `lease_id = "same"` + "\n"
	run := func(name string, want []string, steps func(t *testing.T, f fake, first ephemeral.ResourceInstanceRegistration)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFake(t, 6, WithStopTimeout(patience))
			first := f.lease(t, "db", same+`replace_after = "1h"`)
			if first.ID != "same" || first.ReplaceAt.IsZero() || first.Alive != nil {
				t.Errorf("it has the ID %q, the time %v and the context %v", first.ID, first.ReplaceAt, first.Alive)
			}
			steps(t, f, first)
			if early := f.entries().Names("close"); early != nil {
				t.Errorf("%q were closed while in use", early)
			}
			wantNone(t, first.Impl.Close(t.Context(), nil))
			wantNone(t, f.Stop())
			wantClosedInOrder(t, f.journal, want...)
		})
	}
	run("opened again", []string{"db"}, func(t *testing.T, f fake, _ ephemeral.ResourceInstanceRegistration) {
		f.lease(t, "db", same)
	})
	run("opened again and rejected", []string{"db"}, func(t *testing.T, f fake, _ ephemeral.ResourceInstanceRegistration) {
		_, diags := f.try(t.Context(), "db", same+`result = "null"`)
		wantError(t, diags, ephemeral.FaultProvider, "null")
	})
	run("left to a provider that stops", []string{"db"}, func(t *testing.T, f fake, _ ephemeral.ResourceInstanceRegistration) {
		g := startFake(t, 6, fakeEnv(6, f.journal), WithStopTimeout(patience))
		g.lease(t, "db", same)
		wantNone(t, g.Stop())
	})
}

// The provider tells no ID, so only the tracker knows that the generations are one lease.
func TestRepeatedLeaseLeavesTheBooks(t *testing.T) {
	t.Parallel()
	f, tracker := startFake(t, 6, WithStopTimeout(patience)), ephemeral.NewResources()
	req := leaseRequest(f.Provider, "db", "")
	open := func(ctx context.Context) (ephemeral.ResourceInstanceRegistration, hcl.Diagnostics) {
		reg, diags := f.Open(ctx, req)
		reg.ID, reg.Value = "same", cty.True
		return reg, diags
	}
	reg := mustPass(open(t.Context()))
	reg.Reopen = open
	wantNone(t, tracker.RegisterInstance(t.Context(), req.Addr, reg))
	mustPass(0, tracker.Replace(t.Context(), req.Addr))
	mustPass(0, tracker.Close(t.Context()))
	wantNone(t, f.Stop())
	if entries := f.entries(); len(entries.Only("open")) != 2 || len(entries.Only("close")) != 1 {
		t.Errorf("want two Opens and one Close: %v", entries)
	}
}

func TestInstancesWithOneIDAreAllClosed(t *testing.T) {
	t.Parallel()
	f := startFake(t, 6, WithStopTimeout(patience))
	const same = `lease_id = "same"`
	f.lease(t, "left", same)
	f.lease(t, "also_left", same)
	wantNone(t, f.lease(t, "closed", same).Impl.Close(t.Context(), nil))
	wantNone(t, f.Stop())
	if open := f.entries().Unclosed(); len(open) > 0 {
		t.Errorf("%v are left open", open)
	}
}

func TestStopRetries(t *testing.T) {
	t.Parallel()
	run := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
	run("with no option", func(t *testing.T) {
		f := startFake(t, 6, WithStopTimeout(patience))
		f.lease(t, "db", "close_failures = 2")
		wantNone(t, f.Stop())
		wantPrivates(t, f.journal, "closed", "db", "private-0")
	})
	run("after it has returned", func(t *testing.T) {
		f := startFake(t, 6, WithStopTimeout(2*time.Second))
		f.lease(t, "db", "close_failures = 5")
		if diags := f.Stop(); len(diags) != 1 || !diags.HasErrors() || !strings.Contains(diags[0].Detail, "goes on trying") {
			t.Errorf("Stop returned %s", render(diags))
		}
		<-f.life.Done()
		wantPrivates(t, f.journal, "closed", "db", "private-0")
	})
	run("what the tracker left", func(t *testing.T) {
		f := startFake(t, 6, WithStopTimeout(patience))
		wantError(t, f.lease(t, "db", "close_failures = 1").Impl.Close(t.Context(), nil), ephemeral.FaultProvider, "503")
		if diags := f.Stop(); len(diags) != 1 || diags.HasErrors() || diags[0].Summary != "Lease closed in the end" {
			t.Errorf("Stop returned %s", render(diags))
		}
	})
	run("not what has expired since", func(t *testing.T) {
		f := startFake(t, 6, WithStopTimeout(patience))
		wantError(t, f.lease(t, "db", "close_failures = 1000\nexpires_after = \"1ns\"").Impl.Close(t.Context(), nil), ephemeral.FaultProvider, "503")
		wantNone(t, f.Stop())
		if calls := len(f.privates("refused", "db")); calls != 2 || f.life.Err() == nil {
			t.Errorf("there were %d calls, and Stop left %v", calls, f.life)
		}
	})
	// The tracker's limits are given once, its error is not repeated, and nothing is left running.
	for name, test := range map[string]struct {
		limit ephemeral.Option
		more  int
	}{
		"once, if the tracker used up the time": {ephemeral.WithShutdownTimeout(3 * time.Second), 1},
		"not beyond the cap":                    {ephemeral.WithCloseRetries(0), 0},
	} {
		run(name, func(t *testing.T) {
			tracker := ephemeral.NewResources(test.limit)
			f := startFake(t, 6, WithLimits(tracker.Limits()), WithStopTimeout(patience))
			req := leaseRequest(f.Provider, "db", "close_failures = 1000")
			wantNone(t, tracker.RegisterInstance(t.Context(), req.Addr, mustPass(f.Open(t.Context(), req))))
			if diags := tracker.Close(t.Context()); !diags.HasErrors() {
				t.Fatalf("Close returned %s", render(diags))
			}
			before := len(f.privates("refused", "db"))
			wantNone(t, f.Stop())
			if more := len(f.privates("refused", "db")) - before; more != test.more || f.life.Err() == nil {
				t.Errorf("Stop made %d calls, and left %v", more, f.life)
			}
		})
	}
}

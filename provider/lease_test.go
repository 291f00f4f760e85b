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

// until returns a context that is cancelled once the journal has the call.
func (j journal) until(t *testing.T, call, name string) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for ctx.Err() == nil && j.privates(call, name) == nil {
			time.Sleep(time.Millisecond)
		}
	}()
	return ctx
}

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
			tracker := ephemeral.NewResources(ephemeral.WithRenewTimeout(50 * time.Millisecond))
			wantNone(t, tracker.RegisterInstance(t.Context(), req.Addr, mustPass(f.Open(t.Context(), req))))
			eventually(t, "the loss", func() bool {
				_, live := tracker.InstanceValue(req.Addr)
				return !live
			})
			wantError(t, tracker.Close(t.Context()), ephemeral.FaultTimeout)
			wantPrivates(t, f.journal, "closed", "hung", "private-0")
		})

		t.Run("a Renew whose caller gave up still rotates", func(t *testing.T) {
			reg := f.lease(t, "tardy", "renew {\nrotate = true\ndelay = \"500ms\"\nignore_context = true\n}")
			_, diags := reg.Impl.Renew(f.until(t, "renew", "tardy"), renewal.Request{})
			wantError(t, diags, ephemeral.FaultCancelled)
			eventually(t, "the answer", func() bool { return !slices.Equal(reg.Impl.(lease).entry.Private(), reg.Private) })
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
			ctx := f.until(t, "opening", "slow")
			_, diags := f.try(ctx, "slow", `open { delay = "1s" }`)
			wantError(t, diags, ephemeral.FaultCancelled, "OpenEphemeralResource")
			wantPrivates(t, f.journal, "closed", "slow", "private-0")

			_, diags = f.try(ctx, "slow", `open { delay = "1s" }`)
			wantError(t, diags, ephemeral.FaultCancelled)
			wantPrivates(t, f.journal, "opening", "slow", "")
		})

		wantNone(t, f.Stop())
	})
}

func TestCallsAreBounded(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		f := startFake(t, protocol, WithOpenGrace(time.Millisecond), WithCloseTimeout(500*time.Millisecond))
		const hang = "{\noutcome = \"hang\"\nignore_context = true\n}\n"
		reg := f.lease(t, "hung", "renew "+hang+"close "+hang)

		_, diags := f.try(t.Context(), "bad", "result = \"null\"\nclose "+hang)
		wantError(t, diags[1:], ephemeral.FaultTimeout, "CloseEphemeralResource", "timed out after 500ms")

		// Set only now, so that a slow machine fails no call that is meant to succeed.
		f.opts.callTimeout = 500 * time.Millisecond
		_, diags = reg.Impl.Renew(t.Context(), renewal.Request{})
		wantError(t, diags, ephemeral.FaultTimeout, "RenewEphemeralResource", "timed out after 500ms")
		wantError(t, reg.Impl.Close(t.Context(), nil), ephemeral.FaultTimeout, "CloseEphemeralResource")

		_, diags = f.try(t.Context(), "late", `open { delay = "1s" }`)
		wantError(t, diags, ephemeral.FaultTimeout, "may yet open")
		f.await(t, "closed", "late")

		_, diags = f.try(t.Context(), "never", "open "+hang)
		wantError(t, diags, ephemeral.FaultTimeout, "may yet open")
		wantNone(t, f.Stop())
		wantPrivates(t, f.journal, "close", "hung", "private-0")
	})
}

func TestCrash(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		f := startFake(t, protocol)
		reg := f.lease(t, "bystander", "")
		wantNone(t, f.Err())
		_, diags := f.try(t.Context(), "bomb", "open {\noutcome = \"panic\"\nmessage = \"kaboom\"\n}")
		wantError(t, diags, ephemeral.FaultProvider, "Provider crashed", "exit status 2", "panic: kaboom", "goroutine ", "never answered this Open")
		wantError(t, f.Err(), ephemeral.FaultProvider, "kaboom")
		wantError(t, reg.Impl.Close(t.Context(), nil), ephemeral.FaultProvider, "kaboom")
		wantNone(t, f.Stop())
	})
}

func TestStopDuringRenew(t *testing.T) {
	t.Parallel()
	stopDuring := func(t *testing.T, renew string, opts ...Option) (fake, hcl.Diagnostics) {
		t.Parallel()
		f := startFake(t, 6, opts...)
		f.lease(t, "tunnel", "")
		_, diags := f.lease(t, "db", renew, "tunnel").Impl.Renew(f.until(t, "renew", "db"), renewal.Request{})
		wantError(t, diags, ephemeral.FaultCancelled)
		return f, f.Stop()
	}
	t.Run("waits for the new private data", func(t *testing.T) {
		f, diags := stopDuring(t, "renew {\nrotate = true\ndelay = \"500ms\"\n}", WithStopTimeout(patience))
		wantNone(t, diags)
		wantPrivates(t, f.journal, "close", "db", "private-1")
	})
	t.Run("or warns", func(t *testing.T) {
		f, diags := stopDuring(t, `renew { outcome = "hang" }`, WithStopTimeout(10*time.Second))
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
			if _, diags := f.try(t.Context(), "underway", `open { delay = "1s" }`); !strings.Contains(render(diags), "Provider is stopped") {
				t.Errorf("an Open during Stop returned %s", render(diags))
			}
		})
		f.await(t, "opening", "underway")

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

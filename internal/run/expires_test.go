package run

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

func TestExpires(t *testing.T) {
	t.Parallel()
	start, far := time.Now(), time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	want := map[string]time.Duration{ // by expression; zero is no expiry
		`900`: 15 * time.Minute, `"900"`: 15 * time.Minute, `15m`: 15 * time.Minute, `"1h30m"`: 90 * time.Minute,
		`self.output.ttl / 2`: time.Hour, `local.ttl`: time.Minute, `null`: 0,
		`2100-01-01T01:00:00+01:00`: far.Sub(start), `self.output.until`: far.Sub(start),
	}
	src := "locals { ttl = sensitive(60) }\n" + `ephemeral "fake_lease" "told" { expires_after = "5h" }` + "\n"
	expires, targets := []Expiry{{Addr: "ephemeral.fake_lease.told", Expr: "60"}}, []string{"ephemeral.fake_lease.told"}
	lifetimes := map[string]time.Duration{"ephemeral.fake_lease.told": 5 * time.Hour}
	for expr, lifetime := range want {
		name := strings.Repeat("a", len(targets))
		src += `ephemeral "fake_lease" "` + name + `" { input = { ttl = 7200, until = "2100-01-01T00:00:00Z" } }` + "\n"
		addr := "ephemeral.fake_lease." + name
		expires, targets, lifetimes[addr] = append(expires, Expiry{Addr: addr, Expr: expr}), append(targets, addr), lifetime
	}
	req, _ := withFake(t, src, "1")
	req.Expires, req.Targets = expires, targets
	var mu sync.Mutex
	req.Hooks.Leased = func(addr addrs.AbsResourceInstance, _, expiresAt time.Time) {
		mu.Lock()
		defer mu.Unlock()
		lifetime := lifetimes[addr.String()]
		delete(lifetimes, addr.String())
		inRange := expiresAt.After(start.Add(lifetime-2*time.Second)) && expiresAt.Before(time.Now().Add(lifetime+time.Second))
		if lifetime == 0 && !expiresAt.IsZero() || lifetime != 0 && !inRange {
			t.Errorf("%s expires at %v, want in %v", addr, expiresAt, lifetime)
		}
	}
	wantAll(t, opened(t, req), "X=1")
	if len(lifetimes) > 0 {
		t.Errorf("not opened: %v", lifetimes)
	}
}

func TestInvalidExpiresOpensNothing(t *testing.T) {
	t.Parallel()
	const a = "ephemeral.fake_lease.a"
	for want, expires := range map[string][]Expiry{
		"must be a number of seconds":   {{Addr: a, Expr: `"soon"`}},
		"or an RFC 3339 time":           {{Addr: a, Expr: `true`}},
		"is not in the future":          {{Addr: a, Expr: `0`}},
		"use null":                      {{Addr: a, Expr: `2001-01-01T00:00:00Z`}},
		"for a Unix time":               {{Addr: a, Expr: `1900000000`}},
		"an expiry twice":               {{Addr: a, Expr: `60`}, {Addr: a, Expr: `60`}},
		"leave out the key":             {{Addr: a + "[0]", Expr: `60`}},
		"address of an ephemeral block": {{Addr: "data.fake_echo.d", Expr: `60`}},
		"local.nope":                    {{Addr: a, Expr: `local.nope`}},
	} {
		dir := folder(t, `ephemeral "fake_lease" "a" {}`+"\n"+`data "fake_echo" "d" {}`)
		e, diags := Load(Request{Dir: dir, Exports: export(a + ".id"), Expires: expires})
		if !diags.HasErrors() {
			t.Errorf("%v was accepted", expires)
		}
		wantAll(t, printed(t, e, diags), want)
	}
}

func TestInvalidExpiresClosesTheLeaseAndQuotesNothing(t *testing.T) {
	t.Parallel()
	req, journal := withFake(t, `ephemeral "fake_lease" "a" { name = "hunter2" }`, "ephemeral.fake_lease.a.id")
	req.Expires = []Expiry{{Addr: "ephemeral.fake_lease.a", Expr: "upper(self.secret)"}}
	got := opened(t, req)
	wantAll(t, got, "Invalid expiry")
	if strings.Contains(got, "HUNTER2") || len(journal().Only("closed")) != 1 {
		t.Errorf("got %s", got)
	}
}

func TestRenewalDoesNotMoveExpires(t *testing.T) {
	t.Parallel()
	req, _ := withFake(t, `
		ephemeral "fake_lease" "a" {
		  renew_after = "1ms"
		  renew { final = true }
		}
	`, "ephemeral.fake_lease.a.id")
	req.Expires = []Expiry{{Addr: "ephemeral.fake_lease.a", Expr: "1h"}}
	expiries := make(chan time.Time, 2)
	req.Tracker = []ephemeral.Option{ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) {
		if e.Kind == ephemeral.EventRegistered || e.Kind == ephemeral.EventRenewed {
			expiries <- e.ExpiresAt
		}
	})}
	e, _ := Load(req)
	defer func() { _ = e.Close(t.Context()) }()
	if _, diags := e.Open(t.Context()); diags != nil {
		t.Fatal(diags)
	}
	if first, renewed := <-expiries, <-expiries; first.IsZero() || !renewed.Equal(first) {
		t.Errorf("the expiry went from %v to %v", first, renewed)
	}
}

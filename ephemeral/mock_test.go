package ephemeral_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// These run outside synctest, as an embedder's tests may. They wait for events
// and never for time, so the test binary's timeout is their bound.

type mockWorld struct {
	*world
	clock  *clock.Mock
	events chan ephemeral.EventKind
}

func onPlainMock(t *testing.T) *mockWorld {
	m := &mockWorld{clock: clock.NewMock(), events: make(chan ephemeral.EventKind, 100)}
	r := ephemeral.NewResources(ephemeral.WithClock(m.clock), ephemeral.WithRetries(0), ephemeral.WithCloseRetries(0),
		ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) { m.events <- e.Kind }))
	m.world = &world{Resources: r, t: t, never: make(chan struct{})}
	t.Cleanup(func() { close(m.never) })
	return m
}

func (m *mockWorld) await(kind ephemeral.EventKind) {
	for got := range m.events {
		if got == kind {
			return
		}
	}
}

func TestPlainMockRenewsAndLoses(t *testing.T) {
	m := onPlainMock(t)
	again := func(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) {
		return &renewal.Request{RenewAt: m.clock.Now().Add(time.Second)}, nil
	}
	impl := &stub{w: m.world, renew: inTurn(again, again, replies(failure("no")))}
	// Overdue work starts without a move of the clock.
	m.wantDiags(m.RegisterInstance(t.Context(), addr("a"), registration{Impl: impl, RenewAt: m.clock.Now().Add(-time.Hour)}))
	for range 2 {
		m.await(ephemeral.EventRenewed)
		m.Leases() // waits for the supervisor to set its next timer, which a Mock can miss during Add
		m.clock.Add(time.Second)
	}
	m.await(ephemeral.EventLost)
	m.wantDiags(m.close(), "error provider a: no")
	if got := m.clock.Since(time.Unix(0, 0)); got != 2*time.Second {
		t.Errorf("the tracker moved the clock to %v", got)
	}
}

func TestPlainMockExpiresAtOnce(t *testing.T) {
	m := onPlainMock(t)
	m.wantDiags(m.RegisterInstance(t.Context(), addr("a"), registration{ExpiresAt: m.clock.Now().Add(time.Second)}))
	m.clock.Add(time.Second)
	m.wantState("a", isAbsent)
	m.wantDiags(m.close(), "error expired a: Lease expired")
}

func TestPlainMockAbandonsAHungClose(t *testing.T) {
	m := onPlainMock(t)
	entered, result := make(chan struct{}), make(chan hcl.Diagnostics)
	m.open("a", spec{close: func(ctx context.Context) hcl.Diagnostics {
		close(entered)
		return m.hangClose(ctx)
	}})
	go func() { result <- m.close() }()
	<-entered
	m.clock.Add(10 * time.Second)
	m.wantDiags(<-result, "error timeout a: Close timed out")
}

func TestMockIsExactInSynctest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mock, renewals := clock.NewMock(), 0
		w := &world{Resources: ephemeral.NewResources(ephemeral.WithClock(mock)), t: t}
		impl := &stub{w: w, renew: func(_ context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
			renewals++
			if !mock.Now().Equal(req.RenewAt) {
				t.Errorf("renewed at %v, want %v", mock.Now(), req.RenewAt)
			}
			return &renewal.Request{RenewAt: req.RenewAt.Add(5 * time.Minute)}, nil
		}}
		w.wantDiags(w.RegisterInstance(t.Context(), addr("a"), registration{Impl: impl, RenewAt: mock.Now().Add(5 * time.Minute)}))
		mock.Add(24 * time.Hour)
		w.wantDiags(w.close())
		if renewals != 288 {
			t.Errorf("%d renewals", renewals)
		}
	})
}

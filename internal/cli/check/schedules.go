package check

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/renewal"
)

// A schedule is what one trial does with a lease that has just been opened.
type schedule struct {
	id, title    string
	needsRenewal bool
	steps        func(*trial, context.Context)
}

// schedules begin with the one that shows whether the type renews.
var schedules = []schedule{
	{id: "renewals", title: "Renewals back to back", steps: (*trial).renewals},
	{id: "close_after_open", title: "Close straight after Open", steps: (*trial).closeAfterOpen},
	{id: "close_during_renew", title: "Close during a Renew", steps: (*trial).closeDuringRenew, needsRenewal: true},
	{id: "close_twice", title: "Close twice", steps: (*trial).closeTwice},
	{id: "fresh_process", title: "Close through a fresh process", steps: (*trial).closeElsewhere},
}

const (
	// fewestRenewals is how often the first trial renews at least.
	fewestRenewals = 5
	// shortestPause is the least time between renewals that is not "at once".
	shortestPause = 100 * time.Millisecond
	// longestHeadStart bounds how long a Renew runs before the Close that overlaps it.
	longestHeadStart = 100 * time.Millisecond
	// failingHeadStart takes its place once a Renew has failed. The Close then cancels
	// the Renew, which must have reached the provider by that time.
	failingHeadStart = 3 * time.Second
)

func (t *trial) renewals(ctx context.Context) {
	t.renews = t.renewalDue
	t.out.terms(t.openedAt, t.lease.RenewAt, t.lease.ExpiresAt)
	t.expectWorking(ctx, "Open")
	done := t.renewUpTo(ctx, fewestRenewals+t.random.IntN(4))
	switch {
	case !t.renews:
		t.note("not renewed")
	case !t.renewalDue:
		t.note(fmt.Sprintf("%s, and then it asked for no more", plural(done, "renewal")))
	default:
		t.note(plural(done, "renewal"))
	}
	if done >= fewestRenewals && t.hurried == done {
		t.add(fault, "no_pause", "Renew always asks to be renewed again at once", "Terraform and OpenTofu would call it without a pause.")
	}
	if done > 0 {
		t.expectWorking(ctx, "Renew")
	}
	t.closeAndVerify(ctx)
}

func (t *trial) closeAfterOpen(ctx context.Context) { t.closeAndVerify(ctx) }

func (t *trial) closeDuringRenew(ctx context.Context) {
	share, longest := 0.2+0.5*t.random.Float64(), longestHeadStart
	if t.renewFails {
		longest = failingHeadStart
	}
	headStart := time.Duration(share * float64(min(t.renewTakes, longest)))

	renewCtx, cancel := withTimeout(ctx, t.RenewTimeout)
	defer cancel()
	var (
		next  *renewal.Request
		diags hcl.Diagnostics
	)
	request, began, answered := t.renewalRequest(), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(answered)
		close(began)
		next, diags = t.lease.Impl.Renew(renewCtx, request)
	}()
	<-began
	time.Sleep(headStart)
	select {
	case <-answered:
		t.note("the Renew ended first")
		t.keepPrivate(next)
	default:
	}

	const call = "Close with a Renew in flight"
	if t.renewFails {
		t.close(ctx, call)
		cancel() // It might hang again.
	} else {
		// A Renew that ends last could bring the lease back, so the verdict waits
		// for it. The Impl's Close would cancel it.
		closeDiags := t.sendClose(ctx, t.provider)
		t.judge(call, closeDiags, fault)
		t.findCrash(call)
		t.closed = !closeDiags.HasErrors()
	}
	<-answered
	t.keepPrivate(next)
	if timedOut(diags) && !t.renewFails {
		t.judge("Renew with a Close in flight", diags, fault)
	}
	t.findSecrets("Renew", diags) // It may well fail, since its lease is gone.
	t.findCrash("Renew")
	t.verifyClosed(ctx)
}

func (t *trial) closeTwice(ctx context.Context) {
	t.renewUpTo(ctx, t.random.IntN(3))
	t.close(ctx, "Close")
	if !t.closed || t.crashed {
		return
	}
	const call = "the second Close"
	t.judge(call, t.sendClose(ctx, t.provider), fault)
	t.findCrash(call)
	t.verifyClosed(ctx)
}

// closeElsewhere gives only warnings, because the protocol lets private data
// point into the memory of the process that opened the lease.
func (t *trial) closeElsewhere(ctx context.Context) {
	t.renewUpTo(ctx, t.random.IntN(3))
	fresh, diags := t.probe.Fresh(ctx)
	if t.abort(diags) {
		return
	}
	const call = "Close in a fresh process"
	diags = t.sendClose(ctx, fresh)
	t.judge(call, diags, warning)
	if stopped := fresh.Stop(); !diags.HasErrors() {
		t.judge("shutdown of the fresh process", stopped, warning)
		t.closed = true
		t.expectDead(ctx, call, warning)
	}
}

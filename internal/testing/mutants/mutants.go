package main

// A mutant is a deliberate fault: old, which must occur exactly once in file,
// is replaced by new.
type mutant struct{ name, file, old, new string }

var mutants = []mutant{
	// Registering and reading.
	{"refused-not-closed", "ephemeral/shutdown.go", "if inst.impl != nil {", "if false {"},
	{"open-address-overwritten", "ephemeral/resources.go", "if replacing && old.impl != nil {", "if false {"},
	{"registered-after-close", "ephemeral/resources.go", "if r.drained != nil {", "if false {"},
	{"lost-reads-live", "ephemeral/resources.go", "return inst.value, false", "return inst.value, true"},
	{"readable-while-closing", "ephemeral/shutdown.go", "c.inst.closing.Store(true)", ""},
	{"close-waits-for-itself", "ephemeral/shutdown.go", "if !slices.Contains(waiting, other.owner) {", "if waiting != nil {"},
	{"renew-waits-for-itself", "renewal/lease.go", "ctx.Value(callCtx) != nil", "callCtx == nil"},

	// Renewing.
	{"renewal-diagnostics-discarded", "renewal/machine.go", "h.add(diags)", ""},
	{"warnings-discarded", "renewal/machine.go", "m.log().add(r.diags)", ""},
	{"repeats-not-counted", "renewal/history.go", "t.entries[i].count += count", "_ = i"},
	{"failures-never-made-good", "renewal/machine.go", "m.history.madeGood()", "m.history.streak = 0"},
	{"stale-private-data", "renewal/machine.go", "if next.Private == nil {", "if true {"},
	{"late-private-data-lost", "renewal/machine.go", "case !r.diags.HasErrors():", "case !r.diags.HasErrors() && !m.givenUp:"},
	{"renewed-a-nanosecond-late", "renewal/machine.go", "m.req.RenewAt.Sub(now.Wall))", "m.req.RenewAt.Sub(now.Wall)+1)"},
	{"no-least-interval", "renewal/machine.go", "alarm.Add(m.startedAt, p.minInterval)", "m.startedAt"},
	{"one-retry-too-many", "renewal/machine.go", "h.streak > p.retries", "h.streak > p.retries+1"},
	{"backoff-never-grows", "renewal/policy.go", "wait = p.backoff << doublings", "wait = p.backoff"},
	{"renewals-overlap", "renewal/machine.go", "case m.calling:", "case false:"},
	{"cancellation-ignored", "renewal/machine.go", "case m.pending() && cause != nil:", "case false:"},
	{"sleep-not-noticed", "renewal/supervisor.go", "alarm.Add(now.Elapsed, longestWait)", "alarm.Never"},
	{"due-by-monotonic-clock", "internal/core/alarm/alarm.go", "now.Round(0)", "now"},

	// Closing.
	{"no-close-timeout", "closer/batch.go", "b.begin(&b.calls, w, b.cfg.CallTimeout)", "b.begin(&b.calls, w, 24*time.Hour)"},
	{"double-close", "ephemeral/shutdown.go", "res.open, res.claims = nil, c", "res.claims = c"},
	{"renewal-after-close", "renewal/lease.go", "l.halted = true", ""},
	{"skipped-at-deadline", "closer/batch.go", "err = closer.Close(ctx)", "b.mu.Lock(); late := b.phase >= rushed; b.mu.Unlock(); if !late { err = closer.Close(ctx) }"},
	{"order-never-gives-way", "closer/batch.go", "b.order.giveWay()", ""},
	{"limit-never-gives-way", "closer/batch.go", " || b.phase >= rushed", ""},
	{"limit-exceeded", "closer/batch.go", "b.busy < b.cfg.Limit", "b.busy <= b.cfg.Limit"},
	{"dependency-order-reversed", "closer/closer.go", "return newOrder(tasks)", `
		reversed := append([]Task[K](nil), tasks...)
		for i := range reversed {
			reversed[i].DependsOn = nil
			for _, other := range tasks {
				for _, key := range other.DependsOn {
					if key == tasks[i].Key {
						reversed[i].DependsOn = append(reversed[i].DependsOn, other.Key)
					}
				}
			}
		}
		return newOrder(reversed)`},
	{"dependencies-ignored", "ephemeral/shutdown.go", "DependsOn: deps.of(inst), ", ""},
	{"cycle-blocks", "closer/order.go", "component[from] == component[to]", "component[to] < 0"},
	{"no-grace", "ephemeral/shutdown.go", "wait(idle)", ""},
	{"renew-not-cancelled", "renewal/lease.go", "c.ctx.cancel(errStopped)", ""},
	{"caller-cancels-close", "closer/closer.go", "context.WithoutCancel(ctx)", "ctx"},
	{"second-close-does-not-wait", "ephemeral/resources.go", "op.tasks = []task{{Await: r.drained}}", ""},
	{"timer-left-running", "closer/batch.go", "defer timer.Stop()", "_ = timer"},
	{"goroutine-left-behind", "closer/batch.go", "<-b.done", "go func() { <-b.overdue }(); <-b.done"},

	// Reporting.
	{"diagnostics-out-of-order", "ephemeral/shutdown.go", "a.inst.addr().Compare(b.inst.addr())", "b.inst.addr().Compare(a.inst.addr())"},
	{"private-data-shown", "renewal/machine.go", `"Renewal timed out"`, `"Renewal timed out: "+string(m.req.Private)`},
	{"observer-not-awaited", "ephemeral/resources.go", "r.events.catchUp(ctx, deadline, r.closing.CallTimeout)", "_ = deadline"},
}

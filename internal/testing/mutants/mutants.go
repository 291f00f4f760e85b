package main

// A mutant is a deliberate fault: old, which must occur exactly once in file,
// is replaced by new.
type mutant struct{ name, file, old, new string }

var mutants = []mutant{
	// Registering and reading.
	{"refused-not-closed", "ephemeral/resources.go", "append(diags, r.discard(ctx, inst, reg.Private)...)", "diags"},
	{"open-address-overwritten", "ephemeral/resources.go", "if takesOver && old.impl != nil {", "if false {"},
	{"registered-after-close", "ephemeral/resources.go", "if r.drained != nil {", "if false {"},
	{"lost-reads-live", "ephemeral/resources.go", "return inst.value, false", "return inst.value, true"},
	{"readable-while-closing", "ephemeral/closing.go", "c.inst.closing.Store(true)", ""},
	{"close-waits-for-itself", "ephemeral/shutdown.go", "if !slices.Contains(waiting, other.owner) {", "if waiting != nil {"},
	{"renew-waits-for-itself", "renewal/lease.go", "ctx.Value(callCtx) != nil", "callCtx == nil"},

	// Renewing.
	{"renewal-diagnostics-discarded", "renewal/machine.go", "h.Add(diags)", ""},
	{"warnings-discarded", "renewal/machine.go", "if len(r.diags) > 0 {", "if false {"},
	{"repeats-not-counted", "internal/core/tally/tally.go", "l.entries[i].count += count", "_ = i"},
	{"failures-never-made-good", "renewal/machine.go", "m.history.MadeGood()", ""},
	{"stale-private-data", "renewal/machine.go", "if next.Private == nil {", "if true {"},
	{"late-private-data-lost", "renewal/machine.go", "case !r.failed:", "case !r.failed && !m.givenUp:"},
	{"renewed-a-nanosecond-late", "renewal/machine.go", "m.req.RenewAt.Sub(now.Wall))", "m.req.RenewAt.Sub(now.Wall)+1)"},
	{"no-least-interval", "renewal/machine.go", "alarm.Add(m.startedAt, p.MinInterval)", "m.startedAt"},
	{"one-retry-too-many", "renewal/machine.go", "streak <= p.retries", "streak <= p.retries+1"},
	{"backoff-never-grows", "internal/core/pacing/pacing.go", "p.Doubled(p.Backoff, failures-1)", "p.Backoff"},
	{"renewals-overlap", "renewal/machine.go", "case m.calling:", "case false:"},
	{"cancellation-ignored", "renewal/machine.go", "case m.pending() && cause != nil:", "case false:"},
	{"sleep-not-noticed", "renewal/supervisor.go", "alarm.Add(now.Elapsed, pacing.LongestTimer)", "alarm.Add(now.Elapsed, 1000*pacing.LongestTimer)"},
	{"due-by-monotonic-clock", "internal/core/alarm/alarm.go", "now.Round(0)", "now"},

	// Closing.
	{"no-close-timeout", "closer/call.go", "alarm.Add(now, b.cfg.CallTimeout)", "alarm.Add(now, 24*time.Hour)"},
	{"double-close", "ephemeral/shutdown.go", "res.open = nil", ""},
	{"renewal-after-close", "renewal/lease.go", "l.halted = true", ""},
	{"skipped-at-deadline", "closer/call.go", "err = closer.Close(ctx)", "b.mu.Lock(); late := b.phase >= rushed; b.mu.Unlock(); if !late { err = closer.Close(ctx) }"},
	{"order-never-gives-way", "closer/batch.go", "b.order.giveWay()", ""},
	{"limit-never-gives-way", "closer/batch.go", "b.queue.giveWay()", "if p == overdue { b.queue.giveWay() }"},
	{"limit-exceeded", "closer/batch.go", "limit: cfg.Limit,", "limit: cfg.Limit + 1,"},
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
	{"dependencies-ignored", "ephemeral/shutdown.go", "DependsOn: deps.of(inst), Closer:", "Closer:"},
	{"cycle-blocks", "closer/order.go", "if !g.inCycle || !o.sameCycle(key, g.slice) {", "if true {"},
	{"no-grace", "ephemeral/closing.go", "wait(idle)", ""},
	{"renew-not-cancelled", "renewal/lease.go", "c.ctx.cancel(errStopped)", ""},
	{"caller-cancels-close", "closer/closer.go", "context.WithoutCancel(ctx)", "ctx"},
	{"second-close-does-not-wait", "ephemeral/resources.go", "op.tasks = []task{{Await: r.drained}}", ""},
	{"timer-left-running", "closer/batch.go", "defer timer.Stop()", "_ = timer"},
	{"goroutine-left-behind", "closer/batch.go", "<-b.done", "go func() { <-b.overdue }(); <-b.done"},

	// Renewing through an outage.
	{"outage-ignores-expiry", "renewal/machine.go", "p.outage > 0 && m.expiring():", "false:"},
	{"outage-never-ends", "renewal/machine.go", "p.outage - (now.Elapsed - m.history.failingSince)", "p.outage"},
	{"past-interval-never-grows", "renewal/machine.go", "h.pastTimes-1)", "1)"},
	{"past-times-not-reported", "renewal/machine.go", "h.Add(tally.Items(warning))", ""},

	// Retrying and narrowing closes.
	{"close-retried-once-too-often", "closer/retry.go", "r.used > b.cfg.Retries", "r.used > b.cfg.Retries+1"},
	{"timeout-not-retried", "closer/retry.go", "if r.used >", "if how == timedOut || r.used >"},
	{"crash-retried", "closer/retry.go", "how == succeeded || how == crashed", "how == succeeded"},
	{"warning-retried", "closer/call.go", "ok && !diags.HasErrors()", "ok && diags == nil"},
	{"close-backoff-never-grows", "closer/retry.go", "r.backoff *= 2", ""},
	{"dependency-closed-during-retry", "closer/retry.go", "heap.Push(&b.backoffs, r)", "heap.Push(&b.backoffs, r); b.order.giveWay(); b.enqueueReady()"},
	{"close-failure-never-made-good", "ephemeral/closing.go", "c.earlier.MadeGood()", ""},
	{"overload-uses-up-retries", "closer/retry.go", "if alone {", "if true {"},
	{"never-narrows", "closer/queue.go", "l.retryPlaces < l.backend.retryWidth", "true"},
	{"never-widens", "closer/backend.go", "b.retryWidth = min(b.retryWidth, b.limit-1) + 1", ""},
	{"one-bad-lease-slows-others", "closer/backend.go", "b.trouble-timeoutWeight", "b.trouble"},
	{"back-ends-not-told-apart", "ephemeral/shutdown.go", "c.inst.backend()", "c.inst.backend()[:0]"},
	{"back-end-starved", "closer/queue.go", "l.load-other.load", "other.load-l.load"},
	{"retry-before-first-call", "closer/queue.go", "return len(l.firsts) > 0", "return len(l.firsts) == 0"},
	{"stale-data-not-reported", "ephemeral/closing.go", "g.closing.renewing = true", ""},
	{"stale-data-always-reported", "ephemeral/closing.go", "ctx = graceEnded{ctx, c}", "c.renewing = true"},

	// Replacing.
	{"replacement-not-announced", "ephemeral/replacer.go", "for _, inst := range old {", "for _, inst := range old[:len(old)/2] {"},
	{"replaced-early", "internal/core/succession/line.go", "g.left(now)-g.ttl/3", "g.left(now)-g.ttl*2/3"},
	{"replaced-late", "internal/core/succession/line.go", "g.left(now)-g.ttl/3", "g.left(now)-g.ttl/4"},
	{"maximum-ttl-not-noticed", "internal/core/succession/line.go", "g.capped || ", ""},
	{"lost-not-replaced", "internal/core/succession/planner.go", "g.lost = true", ""},
	{"old-value-still-read", "ephemeral/attempt.go", "r.index.replace(a.inst, successor)", ""},
	{"closed-before-release", "internal/core/succession/wave.go", "alarm.Add(now.Elapsed, p.cfg.Drain)", "now.Elapsed"},
	{"never-drained", "internal/core/succession/wave.go", "alarm.Add(now.Elapsed, p.cfg.Drain)", "alarm.Never"},
	{"release-forgets-earlier-waves", "internal/core/succession/wave.go", "g.wave <= wave", "g.wave == wave"},
	{"successor-not-renewed", "ephemeral/attempt.go", "successor, reg.request())", "successor, renewal.Request{Private: reg.Private})"},
	{"reopen-without-backoff", "internal/core/succession/planner.go", "p.cfg.RetryWait(l.failures, left, l.draw())", "min(left, p.cfg.MinInterval)"},
	{"hot-loop", "internal/core/succession/step.go", "l.earlyDeaths++", "l.earlyDeaths = 1"},
	{"reopen-failure-never-made-good", "ephemeral/replacer_report.go", "attempts.MadeGood()", ""},
	{"dependent-not-replaced", "internal/core/succession/step.go", " && inputs.changed <= l.current.readFrom", ""},
	{"dependent-does-not-wait", "internal/core/succession/step.go", "case inputs.busy, inputs", "case inputs"},
	{"wave-does-not-wait", "internal/core/succession/step.go", "p.completeWave(now, all, &work)", "all.busy = false; p.completeWave(now, all, &work)"},
	{"input-closed-under-dependent", "internal/core/succession/wave.go", "bool { return needed[g] })", "bool { return false })"},
	{"reopen-not-cancelled", "ephemeral/replacer.go", "g.attempt.cancel(errClosing)", ""},
	{"input-closed-under-reopen", "ephemeral/shutdown.go", "DependsOn: deps.of(inst), Await:", "Await:"},
	{"late-successor-not-closed", "ephemeral/attempt.go", "closed := x.tracker.discard(", "if cause != nil { successor.impl = nil }; closed := x.tracker.discard("},

	// Reporting.
	{"diagnostics-out-of-order", "ephemeral/shutdown.go", "a.addr.Compare(b.addr)", "b.addr.Compare(a.addr)"},
	{"private-data-shown", "renewal/machine.go", `"Renewal timed out"`, `"Renewal timed out: "+string(m.req.Private)`},
	{"observer-not-awaited", "ephemeral/resources.go", "r.events.catchUp(ctx, deadline, r.closing.CallTimeout)", "_ = deadline"},
}

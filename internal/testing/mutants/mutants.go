package main

// A mutant is a deliberate fault: old, which must occur exactly once in the
// functions of file, is replaced by new.
type mutant struct{ name, file, old, new string }

var mutants = []mutant{
	// Registering and reading.
	{"refused-not-closed", "ephemeral/resources.go", "op.claim(l)", ""},
	{"open-address-overwritten", "ephemeral/resources.go", "case open && before.impl != nil:", "case open && before.impl != nil: open = false; case false:"},
	{"registered-after-close", "ephemeral/resources.go", "case r.final != nil:", "case false:"},
	{"lost-reads-live", "ephemeral/resources.go", "return l.value, false", "return l.value, true"},
	{"readable-while-closing", "ephemeral/closing.go", "c.began, l.unreadable = true, true", "c.began = true"},
	{"close-waits-for-itself", "ephemeral/shutdown.go", " || slices.Contains(op.waitingForCaller(), c.op)", ""},
	{"renew-waits-for-itself", "renewal/lease.go", " || ctx.Value(c) != nil", ""},

	// Renewing.
	{"renewal-diagnostics-discarded", "renewal/machine.go", "h.Add(diags)", ""},
	{"warnings-discarded", "renewal/machine.go", "if len(r.diags) > 0 {", "if false {"},
	{"repeats-not-counted", "internal/core/tally/tally.go", "l.entries[i].count += added.count", ""},
	{"stale-private-data", "renewal/machine.go", "if r.next.Private == nil {", "if true {"},
	{"renewed-a-nanosecond-late", "renewal/machine.go", "m.req.RenewAt.Sub(now.Wall))", "m.req.RenewAt.Sub(now.Wall.Add(-1)))"},
	{"no-least-interval", "renewal/machine.go", "alarm.Add(m.startedAt, p.MinInterval)", "m.startedAt"},
	{"cancellation-ignored", "renewal/machine.go", "case m.pending() && cause != nil:", "case false:"},
	{"sleep-not-noticed", "renewal/supervisor.go", "alarm.Add(now.Elapsed, pacing.LongestTimer)", "alarm.Add(now.Elapsed, 1000*pacing.LongestTimer)"},
	{"sleep-taken-for-suspension", "renewal/supervisor.go", "e.Value.jumped(now)", ""},
	{"due-by-monotonic-clock", "internal/core/alarm/alarm.go", "now.Round(0)", "now"},
	{"past-interval-never-grows", "renewal/machine.go", "Wait(h.pastTimes)", "Wait(2)"},
	{"past-times-not-reported", "renewal/machine.go", "h.Add(tally.Items(warning))", ""},

	// A failure is passing unless it is marked final.
	{"final-renewal-retried", "renewal/machine.go", " || slices.ContainsFunc(diags, isFinal)", ""},
	{"final-close-retried", "closer/call.go", "errors.Is(err, ErrFinal) || ", ""},
	{"final-reopen-retried", "ephemeral/successor.go", "case isFinal(diags):", "case false:"},
	{"every-failure-final", "internal/core/fault/fault.go", " && ExtraOf(d).Final", ""},
	{"timeout-not-retried", "closer/call.go", " || v == timedOut", ""},
	{"crash-retried", "closer/call.go", "v, err = failedForGood,", "v, err = failed,"},
	{"warning-retried", "closer/call.go", "ok && !diags.HasErrors()", "ok && diags == nil"},

	// Time limits retries, and a count is only a cap.
	{"renewals-capped-by-default", "renewal/policy.go", "cfg.Retries,", "cmp.Or(cfg.Retries, 5),"},
	{"closes-capped-by-default", "closer/call.go", "b.cfg.Retries > 0 && r.counted > b.cfg.Retries", "r.counted > max(b.cfg.Retries, 5) || b.cfg.Retries > 0 && r.counted > b.cfg.Retries"},
	{"one-retry-too-many", "renewal/machine.go", "streak > p.retries", "streak > p.retries+1"},
	{"close-retried-once-too-often", "closer/call.go", "r.counted > b.cfg.Retries", "r.counted > b.cfg.Retries+1"},
	{"outage-ignores-expiry", "renewal/machine.go", "case m.expiring():", "case false:"},
	{"outage-never-ends", "renewal/machine.go", "p.outage - (now.Elapsed - m.history.failingSince)", "p.outage"},
	{"backoff-never-grows", "internal/core/pacing/pacing.go", ".Wait(failures)", ".Wait(1)"},
	{"close-backoff-never-grows", "closer/call.go", "Wait(r.streak)", "Wait(1)"},

	// A call that hangs is given up in time for another.
	{"hung-renewal-takes-all-the-time", "renewal/machine.go", "p.CallTime(m.left(now), m.needed)", "p.Timeout"},
	{"hung-reopen-takes-all-the-time", "internal/core/succession/step.go", "p.cfg.CallTime(s.current.left(now), s.needed)", "p.cfg.Timeout"},
	{"hung-reopen-blocks-the-next", "internal/core/succession/step.go", "s.awaited = nil", ""},
	{"slow-renewal-cut-short", "renewal/machine.go", "m.needed = max(m.needed, took)", ""},
	{"renewals-overlap", "renewal/machine.go", "e.cancel = fmt.Errorf(", "_ = fmt.Errorf("},
	{"late-private-data-lost", "renewal/machine.go", "case !failed && r.number > m.answered:", "case !failed && awaited:"},
	{"overtaken-answer-counts", "renewal/machine.go", " && r.number > m.answered", ""},

	// Closing.
	{"no-close-timeout", "closer/call.go", "b.after(&c.timeout, b.cfg.CallTimeout,", "b.after(&c.timeout, 24*time.Hour,"},
	{"double-close", "ephemeral/lease.go", "return l.closing == nil || l.closing.left != nil", "return l.closing == nil || l.closing.left != nil || l.gen == nil"},
	{"renewal-after-close", "renewal/lease.go", "l.halted = true", ""},
	{"skipped-at-deadline", "closer/call.go", "err = closer.Close(ctx)", "b.mu.Lock(); late := b.phase >= rushed; b.mu.Unlock(); if !late { err = closer.Close(ctx) }"},
	{"order-never-gives-way", "closer/batch.go", "b.order.giveWay()", ""},
	{"limit-never-gives-way", "closer/batch.go", "b.queue.giveWay()", "if p == overdue { b.queue.giveWay() }"},
	{"limit-exceeded", "closer/batch.go", "Width: cfg.Limit}", "Width: cfg.Limit + 1}"},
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
	{"dependencies-ignored", "ephemeral/shutdown.go", "DependsOn: l.DependsOn(), Closer: c})\n\tfor _, a :=", "Closer: c})\n\tfor _, a :="},
	{"cycle-blocks", "closer/order.go", "if !inCycle(own) || !inCycle(k) {", "if true {"},
	{"dependency-closed-during-retry", "closer/call.go", "b.queue.release(c.turn)", "b.queue.release(c.turn); b.order.giveWay(); b.enqueueReady()"},
	{"no-grace", "ephemeral/closing.go", "wait(idle)", ""},
	{"renew-not-cancelled", "renewal/lease.go", "c.cancel(errStopped)", ""},
	{"stale-data-not-reported", "renewal/lease.go", "if running {", "if running && false {"},
	{"stale-data-always-reported", "renewal/lease.go", "if running {", "if running || l.calls > 0 {"},
	{"caller-cancels-close", "closer/closer.go", "context.WithoutCancel(ctx)", "ctx"},
	{"second-close-does-not-wait", "ephemeral/close.go", "case !awaited:", "case false:"},
	{"timer-left-running", "closer/batch.go", "defer stop()", "_ = stop"},
	{"goroutine-left-behind", "closer/batch.go", "<-b.done", "go func() { <-b.begun[overdue] }(); <-b.done"},
	{"bound-needs-a-moving-clock", "closer/batch.go", "alarm.Bound(b.cfg.Clock, starts[p], func() { b.enter(p) })", "b.cfg.Clock.AfterFunc(starts[p], func() { b.enter(p) }).Stop"},
	{"bound-overtakes-a-moving-clock", "internal/core/alarm/bound.go", "if now.Equal(b.seen) {", "b.left -= b.step; if now.Equal(b.seen) || true {"},

	// CloseInstances waits for dependents.
	{"closed-under-an-open-dependent", "ephemeral/close.go", "if !holders.Any(res) {", "if true {"},
	{"closed-under-a-closing-dependent", "ephemeral/close.go", "taker.awaitDependents()", "_ = taker"},
	{"no-wait-for-dependents", "ephemeral/close.go", "if grace > 0 {", "if false {"},
	{"input-outlives-its-last-dependent", "ephemeral/close.go", "if !holders.Any(res) {", "if !holders.Any(res) && len(r.wanted[res]) > 0 {"},

	// Narrowing.
	{"overload-uses-up-retries", "closer/call.go", "if alone {", "if alone || true {"},
	{"never-narrows", "closer/queue.go", " && !b.retryWindow.Full()", ""},
	{"never-widens", "closer/backend.go", "*width = min(*width, limit-1) + 1", ""},
	{"one-bad-lease-slows-others", "closer/queue.go", "case len(b.firsts) > 0:", "case len(b.firsts) > 0 && (q.gaveWay || b.places < b.retryWindow.Width):"},
	{"back-ends-not-told-apart", "ephemeral/shutdown.go", "c.lease.backend()", "c.lease.backend()[:0]"},
	{"back-end-starved", "closer/queue.go", "2 * b.places", "-2 * b.places"},
	{"retry-before-first-call", "closer/queue.go", "priority+1", "priority-1"},

	// No open lease is forgotten.
	{"leftover-skipped-by-close", "ephemeral/leftover.go", "return leftForClose", "c.left = nil; return givenUp"},
	{"old-generation-not-closed-again", "ephemeral/replacer.go", "r.closeUnattended(r.dueLeftovers(now))", "r.dueLeftovers(now)"},
	{"input-closed-under-leftover", "ephemeral/closing.go", "if c.postpone() {", "if false {"},

	// Replacing.
	{"replacement-not-announced", "ephemeral/wave.go", "for _, l := range old {", "for _, l := range old[:len(old)/2] {"},
	{"replaced-early", "internal/core/succession/series.go", "g.left(now)-g.lifetime/3", "g.left(now)-g.lifetime*2/3"},
	{"replaced-late", "internal/core/succession/series.go", "g.left(now)-g.lifetime/3", "g.left(now)-g.lifetime/4"},
	{"maximum-ttl-not-noticed", "internal/core/succession/series.go", "g.capped || ", ""},
	{"creeping-expiry-not-noticed", "internal/core/succession/series.go", " || g.left(now) <= g.lifetime/3", ""},
	{"lost-not-replaced", "internal/core/succession/planner.go", "g.lost, g.lostAt, g.cutShort = true,", "g.lost, g.lostAt, g.cutShort = false,"},
	{"reopen-waits-longer-than-the-lease", "internal/core/succession/attempt.go", "if g.lifetime > 0 {", "if false {"},
	{"old-value-still-read", "ephemeral/successor.go", "r.current[inst] = o.lease", ""},
	{"closed-before-release", "internal/core/succession/wave.go", "alarm.Add(now.Elapsed, p.cfg.Drain)", "now.Elapsed"},
	{"never-drained", "internal/core/succession/wave.go", "alarm.Add(now.Elapsed, p.cfg.Drain)", "alarm.Never"},
	{"release-forgets-earlier-waves", "internal/core/succession/release.go", "g.wave <= wave", "g.wave == wave"},
	{"successor-not-renewed", "ephemeral/attempt.go", "if !adopted {", "if true {"},
	{"reopen-without-backoff", "internal/core/succession/attempt.go", "p.cfg.RetryWait(s.failures, left, s.draw())", "min(left, max(p.cfg.MinInterval, time.Millisecond))"},
	{"hot-loop", "internal/core/succession/step.go", "s.earlyDeaths++", "s.earlyDeaths = 1"},
	{"dependent-not-replaced", "internal/core/succession/step.go", "inputs.changed > s.current.readFrom", "false"},
	{"dependent-does-not-wait", "internal/core/succession/step.go", "case inputs.busy, inputs", "case inputs"},
	{"wave-does-not-wait", "internal/core/succession/step.go", "p.completeWave(now, all, &work)", "all.busy = false; p.completeWave(now, all, &work)"},
	{"input-closed-under-dependent", "internal/core/succession/release.go", "if !needed[g] {", "if true {"},
	{"reopen-not-cancelled", "ephemeral/replacer.go", "g.attempt.cancel(errClosing)", ""},
	{"input-closed-under-reopen", "ephemeral/shutdown.go", "DependsOn: l.DependsOn(), Await: c.awaitAttempt(a)", "Await: c.awaitAttempt(a)"},
	{"late-successor-not-closed", "ephemeral/successor.go", "op.claim(o.lease)", "if old.closing != nil { o.lease.impl = nil }; op.claim(o.lease)"},

	// Severity follows the outcome.
	{"failures-never-made-good", "renewal/machine.go", "m.history.madeGood()", ""},
	{"close-failure-never-made-good", "ephemeral/leftover.go", "c.failures.Excuse(note)", ""},
	{"reopen-failure-never-made-good", "ephemeral/report.go", "attempts.Excuse(note)", ""},
	{"unneeded-successor-is-an-error", "ephemeral/report.go", "case c.live:", "case false:"},
	{"loss-is-a-warning", "renewal/history.go", "if !lost {", "if true {"},
	{"gap-is-a-warning", "ephemeral/report.go", " && g.leftJobWithout", " && false"},

	// Reporting.
	{"diagnostics-out-of-order", "ephemeral/report.go", "a.addr.Compare(b.addr)", "b.addr.Compare(a.addr)"},
	{"old-diagnostics-dropped", "ephemeral/report.go", "s.saved = addTo(s.saved, folded)", ""},
	{"private-data-shown", "renewal/machine.go", `"Renewal timed out"`, `"Renewal timed out: "+string(m.req.Private)`},
	{"observer-not-awaited", "ephemeral/close.go", "r.events.catchUp(ctx, deadline, op.config.CallTimeout)", "_ = deadline"},
}

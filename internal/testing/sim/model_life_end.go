package sim

import (
	"bytes"

	"github.com/tflease/tflease/ephemeral"
)

// finish judges the Close call, and all that had to wait for the whole story.
func (lf *life) finish() *Breach {
	f := lf.fate
	if len(lf.calls) > 0 {
		return breach("N2", "is renewed at %v, when no renewal is due", lf.calls[0].begin.at)
	}
	lf.progress++
	if c := lf.running; c != nil {
		if c.end.at > f.close.begin.at && c.ctxDone > f.close.begin.at {
			return breach("C2", "the context of its Renew is not cancelled at %v", f.close.begin.at)
		}
		// It may get its word in before the close is over.
		if f.owner == nil || c.end.at <= f.owner.end.at {
			lf.report.allowCall(c)
		}
		if lf.timeout != noWindow {
			lf.report.allow(key{kind: ephemeral.FaultTimeout}, asEither)
		}
	}
	for _, a := range f.attempts {
		if !bytes.Equal(a.request.Private, lf.request.Private) {
			return breach("N2", "is closed with %s, not %s", a.request.Private, lf.request.Private)
		}
	}
	lf.progress++
	if b := lf.checkLiveness(); b != nil {
		return b
	}
	if lf.options.Replacing.On {
		return nil // Generations share their diagnostics and events, which are judged by address.
	}
	lf.progress++

	diags := lf.lease.diags
	if lf.lease.accepted() {
		diags = f.close.closing.diags
	} else {
		lf.report.add(key{kind: ephemeral.FaultMisuse}, asError)
	}
	lf.reportRunningRenew()
	lf.reportCloses()
	if b := lf.report.check(lf.lease, diags); b != nil {
		return b
	}
	lf.progress++
	return lf.checkHeard()
}

// reportRunningRenew expects a warning if Close went ahead of a Renew (C10).
func (lf *life) reportRunningRenew() {
	renews, called := lf.lease.renews, lf.fate.close.begin.at
	if len(renews) == 0 || renews[len(renews)-1].end.at < called {
		return
	}
	// A Renew that the close itself cut short was running, whichever was recorded first.
	last := renews[len(renews)-1]
	timeout := last.begin.at.add(lf.options.RenewTimeout)
	timedOut := timeout == called || lf.options.RenewTimeout > 0 && timeout < called
	cutShort := last.interrupted && lf.lease.cancel > called && !timedOut
	owner := lf.fate.owner
	inGrace := called < min(max(owner.begin.at, last.begin.at).add(lf.options.Grace), lf.rush(owner))
	if (last.end.at > called || cutShort) && !lf.closesFrom(last) {
		lf.report.add(stillRenewing, asWarning)
	} else if !inGrace {
		lf.report.allow(stillRenewing, asWarning)
	}
}

// reportCloses expects what each Close call said: as warnings, if the last one succeeded (C8).
func (lf *life) reportCloses() {
	var closes report
	for i, a := range lf.fate.attempts {
		if a.end.at > a.limit || a.interrupted || a.end.at == a.limit && lf.path.choose(2) == 0 {
			closes.add(key{kind: ephemeral.FaultTimeout}, asFailure)
			continue
		}
		closes.addCall(a.call, asFailure)
		if a.succeeded() && i == len(lf.fate.attempts)-1 {
			closes.makeGood()
		}
	}
	lf.report = append(lf.report, closes...)
}

// checkLiveness judges the reads that gave the lease's value (R3).
func (lf *life) checkLiveness() *Breach {
	for _, r := range lf.fate.reads {
		if at := r.begin.at; r.live && at > lf.lost.hi || !r.live && at < lf.lost.lo {
			return breach("R3", "%v, and it is lost at %v", r, lf.lost)
		}
	}
	return nil
}

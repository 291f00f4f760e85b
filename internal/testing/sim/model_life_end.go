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
	for _, c := range lf.running {
		if c.end.at > f.close.begin.at && c.ctxDone > f.close.begin.at {
			return breach("C2", "the context of its Renew is not cancelled at %v", f.close.begin.at)
		}
		// It may get its word in before the close is over.
		if f.owner == nil || c.end.at <= f.owner.end.at {
			lf.report.allowCall(c)
		}
	}
	if lf.lost == noWindow {
		lf.report.makeGood() // the lease has lasted as long as it was needed
	}
	for _, a := range lf.lease.closes {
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
		diags = f.owner.diags
	} else {
		lf.report.add(key{kind: ephemeral.FaultMisuse}, asError)
	}
	lf.reportRunningRenew()
	if b := append(lf.report, lf.reportCloses(f.effort)...).check(lf.lease, diags); b != nil {
		return b
	}
	if f.second != nil {
		if b := lf.reportCloses(f.second).check(lf.lease, f.second.owner.diags); b != nil {
			return b
		}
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
	cutShort := last.interrupted && lf.timeout != noWindow
	owner := lf.fate.owner
	inGrace := called < min(max(owner.begin.at, last.begin.at).add(lf.options.grace()), lf.rush(owner).lo)
	if (last.end.at > called || cutShort) && !lf.closesFrom(last) {
		lf.report.add(stillRenewing, asWarning)
	} else if !inGrace {
		lf.report.allow(stillRenewing, asWarning)
	}
}

// reportCloses expects what each Close call said: as warnings, if the last one succeeded (C4).
func (lf *life) reportCloses(e *effort) (closes report) {
	for i, a := range e.attempts {
		if a.end.at > a.limit || a.interrupted || a.end.at == a.limit && lf.path.choose(2) == 0 {
			closes.add(key{kind: ephemeral.FaultTimeout}, asFailure)
			continue
		}
		closes.addCall(a.call, asFailure)
		if a.succeeded() && i == len(e.attempts)-1 {
			closes.makeGood()
		}
	}
	return closes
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

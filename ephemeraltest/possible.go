package ephemeraltest

import "time"

// These methods say what the script left possible: whether calls that nobody
// made would have succeeded.

// couldRenew reports whether Renew calls, made from the given time on, would
// have moved the expiry before by.
func (in *Instance) couldRenew(from, by time.Time) bool {
	atMaxTTL := in.expiry().Equal(after(in.opened, in.script.MaxTTL))
	return !atMaxTTL && before(in.succeedsAt(&in.renewals, in.script.Renew, 0, from), by)
}

// couldReopen reports whether a Reopen, made at the given time, would have succeeded at once.
func (in *Instance) couldReopen(at time.Time) bool {
	return len(in.script.Reopen) > 0 && in.succeedsAt(&in.reopens, in.script.Reopen, 0, at).Equal(at)
}

// couldClose reports whether Close calls, made from the given time on, would
// have ended the lease before by.
func (in *Instance) couldClose(from, by time.Time) bool {
	return before(in.succeedsAt(&in.closes, in.closeSteps(), in.server.Latency, from), by)
}

// succeedsAt plays the unused steps back to back from t on, and returns when
// one succeeds. It returns zero if t is zero, or anything but a passing failure
// comes first.
func (in *Instance) succeedsAt(used *int, steps []Step, latency time.Duration, t time.Time) (never time.Time) {
	if t.IsZero() {
		return never
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, step := range stepsLeft(*used, steps) {
		t = in.server.upFrom(t).Add(max(latency, 0) + max(step.Delay, 0))
		if step.Outcome == Succeed {
			return t
		}
		if step.Outcome != Fail || step.Final {
			break
		}
	}
	return never
}

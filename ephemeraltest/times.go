package ephemeraltest

import "time"

// In these functions, as in a registration, the zero time means never. They
// compare by the wall clock, because a server's clock runs while ours sleeps.

// after returns t.Add(d), or never if d is zero.
func after(t time.Time, d time.Duration) time.Time {
	if d == 0 {
		return time.Time{}
	}
	return t.Add(d)
}

func before(a, b time.Time) bool { return !a.IsZero() && (b.IsZero() || a.Round(0).Before(b)) }

func earlier(a, b time.Time) time.Time {
	if before(b, a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if before(a, b) {
		return b
	}
	return a
}

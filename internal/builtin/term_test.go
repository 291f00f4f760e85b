package builtin

import (
	"testing"
	"time"
)

func TestRenewalEndsOnlyWhenTheExpiryStandsStill(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		grants []time.Duration // after a first of 90 s
		ends   bool
	}{
		"full grants":                  {[]time.Duration{90 * s, 90 * s, 90 * s}, false},
		"smaller grants":               {[]time.Duration{20 * s, 20 * s, 20 * s}, false},
		"the same end by chance":       {[]time.Duration{60 * s, 60 * s, 60 * s}, false},
		"the maximum":                  {[]time.Duration{60 * s, 40 * s}, true},
		"the maximum in whole seconds": {[]time.Duration{59 * s, 40 * s}, true},
		"nothing left":                 {[]time.Duration{0}, true},
	} {
		current := newTerm(time.Now(), 90*s, true)
		for _, grant := range c.grants {
			if current.RenewAt.IsZero() {
				t.Fatalf("%s: renewal ended before the grant of %s", name, grant)
			}
			current = current.renewed(current.RenewAt, grant, true)
		}
		if current.RenewAt.IsZero() != c.ends {
			t.Errorf("%s: the next renewal is at %v", name, current.RenewAt)
		}
	}

	// Renewals back to back cannot move the expiry, and show nothing.
	start := time.Now()
	if newTerm(start, time.Hour, true).renewed(start, time.Hour, true).renewed(start, time.Hour, true).RenewAt.IsZero() {
		t.Error("early renewals ended renewal")
	}
}

func TestRecentForgetsItsOldestKeys(t *testing.T) {
	var r recent[int, bool]
	for i := range 3 * remembered {
		r.put(i, true)
		r.put(i, true)
	}
	if _, found := r.get(2 * remembered); !found || len(r.values) != remembered || len(r.keys) != remembered {
		t.Errorf("it has %d values and %d keys, want the last %d", len(r.values), len(r.keys), remembered)
	}
}

package report

import (
	"strings"
	"time"

	"github.com/tflease/tflease/internal/core/pacing"
)

// A schedule is when a lease next renews and when it expires. Either is zero if its
// provider has not said.
type schedule struct{ renewAt, expiresAt time.Time }

// earliest returns the first renewal and the first expiry of two schedules.
func (t schedule) earliest(u schedule) schedule {
	return schedule{pacing.Earliest(t.renewAt, u.renewAt), pacing.Earliest(t.expiresAt, u.expiresAt)}
}

// clause describes the schedule, to follow a line's text.
func (t schedule) clause() string {
	switch {
	case t == schedule{}:
		return "; its provider asked for no renewal"
	case t.renewAt.IsZero():
		return "; expires " + FromNow(t.expiresAt) + ", with no renewal"
	case t.expiresAt.IsZero():
		return "; renews " + FromNow(t.renewAt)
	}
	return "; renews " + FromNow(t.renewAt) + ", expires " + FromNow(t.expiresAt)
}

var withoutZeros = strings.NewReplacer("h0m0s", "h", "m0s", "m")

// FromNow says when a time comes, as in "in 1h30m".
func FromNow(at time.Time) string {
	left := time.Until(at)
	switch {
	case left < time.Millisecond:
		return "now"
	case left < time.Second:
		return "in " + left.Round(time.Millisecond).String()
	case left < 10*time.Minute:
		left = left.Round(time.Second)
	default:
		left = left.Round(time.Minute)
	}
	return "in " + withoutZeros.Replace(left.String())
}

func (t schedule) addTo(hook *jsonHook) {
	format := func(at time.Time) string {
		if at.IsZero() {
			return ""
		}
		return at.Format(timeFormat)
	}
	hook.RenewAt, hook.ExpiresAt = format(t.renewAt), format(t.expiresAt)
}

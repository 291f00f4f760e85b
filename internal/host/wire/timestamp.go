package wire

import "time"

// Time returns the zero time for a timestamp that is absent.
func (t *Timestamp) Time() time.Time {
	if t == nil {
		return time.Time{}
	}
	// Beyond the years 1 to 9999, time.Unix can wrap around.
	const first, last = -62135596800, 253402300799
	return time.Unix(min(max(t.GetSeconds(), first), last), int64(t.GetNanos()))
}

package fakeprovider

import (
	"encoding/json"
	"time"
)

// An envelope is private data that tells tflease a lease's terms, laid out as
// terraform-plugin-framework would. The journal shows only the part within.
type envelope struct {
	Within    []byte `json:"fake"`
	ExpiresAt []byte `json:"tflease_expires_at,omitempty"`
	ReplaceAt []byte `json:"tflease_replace_at,omitempty"`
	ID        []byte `json:"tflease_lease_id,omitempty"`

	// With these, any process can renew a portable lease.
	RenewAfter   time.Duration `json:"renew_after,omitempty"`
	ExpiresAfter time.Duration `json:"expires_after,omitempty"`
}

func wrap(private []byte, p plan) envelope {
	e := envelope{Within: private, ExpiresAt: timeIn(p.expiresAfter), ReplaceAt: timeIn(p.replaceAfter), ExpiresAfter: p.expiresAfter}
	if p.leaseID != "" {
		e.ID, _ = json.Marshal(p.leaseID) // A string always encodes.
	}
	if p.portable {
		e.RenewAfter = p.script.RenewAfter
	}
	return e
}

// unwrap takes any private data of ours.
func unwrap(private []byte) (e envelope) {
	if json.Unmarshal(private, &e) != nil {
		return envelope{Within: private}
	}
	return e
}

// needed reports whether the envelope says more than what is within.
func (e envelope) needed() bool {
	return e.ExpiresAt != nil || e.ReplaceAt != nil || e.ID != nil || e.RenewAfter != 0
}

func (e envelope) encode() []byte {
	if !e.needed() {
		return e.Within
	}
	encoded, _ := json.Marshal(e) // Bytes and numbers always encode.
	return encoded
}

// timeIn returns nil for a duration of zero.
func timeIn(d time.Duration) []byte {
	if d == 0 {
		return nil
	}
	encoded, _ := json.Marshal(time.Now().Add(d)) // No duration reaches the year 10000.
	return encoded
}

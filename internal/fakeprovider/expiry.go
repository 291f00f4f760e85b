package fakeprovider

import (
	"encoding/json"
	"time"
)

// expiring is private data that tells tflease the lease's expiry, laid out as
// terraform-plugin-framework would. The journal shows only the part within.
type expiring struct {
	Within    []byte `json:"fake"`
	ExpiresAt []byte `json:"tflease_expires_at"`
}

// unwrap takes any private data of ours. ExpiresAt is nil if it tells no expiry.
func unwrap(private []byte) (e expiring) {
	if json.Unmarshal(private, &e) != nil {
		return expiring{Within: private}
	}
	return e
}

func expiryIn(d time.Duration) []byte {
	encoded, _ := json.Marshal(time.Now().Add(d)) // No duration reaches the year 10000.
	return encoded
}

func (e expiring) encode() []byte {
	encoded, _ := json.Marshal(e) // Bytes always encode.
	return encoded
}

package wire

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"
)

// The protocol has no field for these facts, so a provider tells them by
// convention. Each key is one of a lease's private data, and holds JSON.
const (
	// ExpiresAtKey holds the RFC 3339 time at which the lease ends.
	ExpiresAtKey = "tflease_expires_at"
	// ReplaceAtKey holds the RFC 3339 time at which to open it anew.
	ReplaceAtKey = "tflease_replace_at"
	// LeaseIDKey holds a name that is equal for two Opens of an instance only if they gave the same lease.
	LeaseIDKey = "tflease_lease_id"
	// NoCloseKey holds true if a Close would have nothing to do, so that none need be sent.
	NoCloseKey = "tflease_no_close"
)

// FinalMark is the last line of the detail of an error that another call cannot make good.
const FinalMark = "tflease: final"

// Terms are what a lease's private data tells by convention. What it does not
// tell is zero.
type Terms struct {
	ExpiresAt, ReplaceAt time.Time
	ID                   string
	NoClose              bool
}

// ReadTerms reads private data, which may be anything. It also returns those of
// our keys that hold a malformed value.
func ReadTerms(private []byte) (terms Terms, malformed []string) {
	var fields map[string]json.RawMessage
	if !bytes.Contains(private, []byte("tflease_")) || json.Unmarshal(private, &fields) != nil {
		return terms, nil
	}
	terms.ExpiresAt = readTerm[time.Time](fields, ExpiresAtKey, &malformed)
	terms.ReplaceAt = readTerm[time.Time](fields, ReplaceAtKey, &malformed)
	terms.ID = readTerm[string](fields, LeaseIDKey, &malformed)
	terms.NoClose = readTerm[bool](fields, NoCloseKey, &malformed)
	return terms, malformed
}

// readTerm reads a value as terraform-plugin-framework stores it: JSON, in base64.
func readTerm[T time.Time | string | bool](fields map[string]json.RawMessage, key string, malformed *[]string) (none T) {
	if fields[key] == nil {
		return none
	}
	var encoded []byte
	var value T
	if json.Unmarshal(fields[key], &encoded) != nil || encoded != nil && json.Unmarshal(encoded, &value) != nil {
		*malformed = append(*malformed, key)
		return none
	}
	return value
}

// cutFinalMark returns a diagnostic's detail without [FinalMark], and whether it had it.
func cutFinalMark(detail string) (rest string, final bool) {
	rest, final = strings.CutSuffix(strings.TrimRight(detail, "\r\n"), FinalMark)
	if !final || rest != "" && !strings.HasSuffix(rest, "\n") {
		return detail, false
	}
	return strings.TrimRight(rest, "\r\n"), true
}

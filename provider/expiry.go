package provider

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
)

// expiryKey is where a provider may tell a lease's expiry in its private data.
const expiryKey = "tflease_expires_at"

// expiry reads the expiry from private data, and returns zero if it has none.
// Private data may be anything, so only a bad value under our key is a warning.
func (p *Provider) expiry(private []byte) (at time.Time, warnings hcl.Diagnostics) {
	var fields map[string]json.RawMessage
	if !bytes.Contains(private, []byte(expiryKey)) || json.Unmarshal(private, &fields) != nil || fields[expiryKey] == nil {
		return at, nil
	}
	var decoded []byte // from base64
	if json.Unmarshal(fields[expiryKey], &decoded) == nil && (decoded == nil || json.Unmarshal(decoded, &at) == nil) {
		return at, nil
	}
	warnings = fault(ephemeral.FaultProvider, "Provider told an invalid expiry",
		"In the private data from %s, %q is not the base64 of a JSON string with an RFC 3339 time, so the lease's expiry is not known. This is a bug in the provider.",
		p.name, expiryKey)
	warnings[0].Severity = hcl.DiagWarning
	return time.Time{}, warnings
}

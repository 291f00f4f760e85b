package builtin

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"

	"github.com/tflease/tflease/internal/host/wire"
)

// recordKey is the key of the private data that holds a record.
const recordKey = "record"

// A lease is what a type needs for Renew and Close. It is stored as JSON.
type lease interface{ status() status }

// A status is what the host is told of a lease. A zero time means never.
type status struct {
	renewAt, expiresAt, replaceAt time.Time
	// identity is equal for two leases of one instance only if they are the same. It may be a secret.
	identity string
	// issuer tells apart the programs whose identities may be equal by chance. It leaves
	// out the environment, where a successor may have been given a newer secret.
	issuer string
	// closer is equal for two leases of one identity if they are closed in the same way. It may be a secret.
	closer  string
	noClose bool // there is nothing to revoke
}

// A record is the result of one Open.
type record[L lease] struct {
	ID     string // random
	Origin string // a digest of the identity that the lease had before any Renew changed it
	Lease  L
}

// private lays the data out as terraform-plugin-framework does, which is how
// the host looks for the conventions: JSON, in base64, in a JSON object.
func (r record[L]) private() ([]byte, error) {
	s := r.Lease.status()
	values := map[string]any{recordKey: r, wire.LeaseIDKey: r.Origin}
	if !s.expiresAt.IsZero() {
		values[wire.ExpiresAtKey] = s.expiresAt.UTC()
	}
	if !s.replaceAt.IsZero() {
		values[wire.ReplaceAtKey] = s.replaceAt.UTC()
	}
	if s.noClose {
		values[wire.NoCloseKey] = true
	}
	fields := map[string][]byte{}
	for key, value := range values {
		encoded, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		fields[key] = encoded
	}
	return json.Marshal(fields)
}

func readRecord[L lease](private []byte) (r record[L], diags diagnostics) {
	var fields map[string][]byte
	if json.Unmarshal(private, &fields) != nil || json.Unmarshal(fields[recordKey], &r) != nil {
		return r, errorf("Invalid private data", "It is not what this provider returned from Open or Renew.").final()
	}
	return r, nil
}

func digest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

func timestamp(t time.Time) *wire.Timestamp {
	if t.IsZero() {
		return nil
	}
	return &wire.Timestamp{Seconds: t.Unix(), Nanos: int32(t.Nanosecond())}
}

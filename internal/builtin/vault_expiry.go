package builtin

import (
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/tflease/tflease/internal/core/pacing"
)

// Some credentials end without a lease, and each kind tells that in its own way.

const (
	defaultRefresh = 5 * time.Minute
	// overdueTerm is how long a static role's password is taken to last when its rotation is overdue.
	overdueTerm = 5 * time.Second
	// afterRotation is how long after its rotation is due a static role is read again.
	afterRotation = 100 * time.Millisecond
)

// untilRotation returns the time that a static role's password has left.
func (a *vaultAnswer) untilRotation() (left time.Duration, isStaticRole bool) {
	seconds, found := a.integer("ttl")
	// A KV version 1 secret may have the same keys, but has a lease_duration.
	return time.Duration(seconds) * time.Second, found && a.Seconds == 0 && a.text("last_vault_rotation") != ""
}

// certificateExpiry returns the end of a PKI or an SSH certificate, or zero.
func (a *vaultAnswer) certificateExpiry() time.Time {
	const latest = 253402300799 // the last second of the year 9999

	seconds, _ := a.integer("expiration")
	if a.text("certificate") == "" {
		seconds = 0
	}
	if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(a.text("signed_key"))); err == nil {
		if certificate, ok := key.(*ssh.Certificate); ok {
			seconds = int64(certificate.ValidBefore) // "Forever" becomes negative.
		}
	}
	if seconds <= 0 || seconds > latest {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

// scheduleWithoutLease says when a secret with no lease ends and when to ask for
// it again. refresh is zero unless the block sets it.
func (l *vaultLease) scheduleWithoutLease(a *vaultAnswer, isRead bool, refresh time.Duration) {
	left, isStaticRole := a.untilRotation()
	switch {
	case !isRead: // A write is repeated only if what it issued ends.
		l.Term.ExpiresAt = a.certificateExpiry()
	case isStaticRole:
		if left <= 0 {
			left = overdueTerm
		}
		// Until its rotation, every read gives the same password.
		l.Term.ExpiresAt = a.sent.Add(left)
		l.ReplaceAt = l.Term.ExpiresAt.Add(afterRotation)
		if refresh > 0 {
			l.ReplaceAt = pacing.Earliest(l.ReplaceAt, a.sent.Add(refresh))
		}
	case refresh > 0:
		l.ReplaceAt = a.sent.Add(refresh)
	case a.Data["ttl"] != nil && a.Seconds > 0: // KV version 1 has turned the key into seconds.
		l.ReplaceAt = a.sent.Add(a.ttl())
	default:
		l.ReplaceAt = a.sent.Add(defaultRefresh)
	}
}

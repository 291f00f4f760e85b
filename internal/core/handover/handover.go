// Package handover has optional methods by which this module's packages tell
// each other who owns what. Their argument's type keeps other modules from
// implementing them, so they are no part of the public API, and can be trusted
// not to panic or block.
package handover

// Token is the argument that only this module can name.
type Token struct{}

// PrivateGiver is a renewal.Renewer that gives away its first request's private
// data, which then need not be copied.
type PrivateGiver interface{ GivesPrivate(Token) }

// Stopper is a context for renewal.Lease.Stop that wants to know if that leaves a
// Renew behind. A renewal that has begun may yet be dropped before Renew is called.
// It must be the very context that Stop is given, and is called under Stop's lock.
type Stopper interface{ LeftRenewRunning(Token) }

// Finisher is an ephemeral.ResourceInstance that wants to know when the tracker
// is done with it. Close alone cannot tell, since it may be called again.
type Finisher interface{ Finished(Token) }

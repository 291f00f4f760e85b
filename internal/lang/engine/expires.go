package engine

// Expiry says when the leases of a block expire, if their provider does not.
type Expiry struct {
	Addr string // of an ephemeral block
	Expr string // may use self; gives seconds, a duration or an RFC 3339 time
}

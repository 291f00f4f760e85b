// Package bound holds the default limits on closing, which the tracker,
// the guardian and the command share.
package bound

import "time"

const (
	// Close bounds one lease's Close call.
	Close = 10 * time.Second
	// Shutdown bounds the closing of all leases together.
	Shutdown = 30 * time.Second
	// Concurrency is how many Close calls run at once.
	Concurrency = 256
)

// Grace returns how long a close waits for a Renew in flight, whose answer may
// have the private data that Close needs, given the bound on one Close call.
func Grace(closeTimeout time.Duration) time.Duration { return closeTimeout / 2 }

// Package latch reads channels that carry no value, and are closed once to say
// that something has happened.
package latch

// Closed reports whether c is closed, without waiting. A nil channel never is.
func Closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

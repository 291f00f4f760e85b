package cli

import "time"

// background runs f on a goroutine, which ends with the process if a signal
// makes the caller stop waiting.
func background(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

// within returns a channel that is closed when done is, or after limit.
func within(limit time.Duration, done <-chan struct{}) <-chan struct{} {
	return background(func() {
		select {
		case <-done:
		case <-time.After(limit):
		}
	})
}

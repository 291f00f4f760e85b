package pacing

// A Window caps how many calls run at once. It only counts: its owner holds the
// lock, and keeps the calls that wait.
type Window struct {
	// Width is how many calls may run at once.
	Width   int
	running int
}

// Full reports whether a further call must wait.
func (w *Window) Full() bool { return w.running >= w.Width }

// Enter counts a call that starts, even if the window is full.
func (w *Window) Enter() { w.running++ }

// Leave counts a call that has ended or was given up.
func (w *Window) Leave() { w.running-- }

// Running returns how many calls have entered and not left.
func (w *Window) Running() int { return w.running }

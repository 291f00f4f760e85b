package guardian

import "github.com/tflease/tflease/internal/host/proc"

// Hosted is a lease that can say which process opened it. The Impl that package
// provider returns is one.
type Hosted interface {
	// Process returns the plugin's process, and the entry of its environment
	// that its descendants inherit. Both are zero if tflease did not start it.
	Process() (root proc.ID, marker string)
}

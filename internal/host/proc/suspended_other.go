//go:build !linux && !darwin

package proc

// Suspended reports false: it is known only on Linux and macOS.
func (ID) Suspended() bool { return false }

//go:build !linux

package child

// Init does nothing: only Linux runs a program as process 1 of a container.
func Init() {}

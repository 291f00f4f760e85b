//go:build unix

package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestCheck covers tflease check, and the built-in provider as the command serves it.
func TestCheck(t *testing.T) {
	t.Parallel()
	testscript.Run(t, scripts(t, "check"))
}

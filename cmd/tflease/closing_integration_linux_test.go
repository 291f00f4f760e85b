//go:build integration

package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestIntegrationClosing has the scripts that are too long or too large for TestClosing.
func TestIntegrationClosing(t *testing.T) {
	testscript.Run(t, closingScripts(t, "closing/full"))
}

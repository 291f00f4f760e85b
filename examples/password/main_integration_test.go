//go:build integration

package main

import (
	"os/exec"
	"testing"

	"github.com/tflease/tflease/internal/testing/testbed"
)

func TestIntegrationPassword(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "run", ".", testbed.Provider(t, "random")).CombinedOutput()
	if err != nil || string(out) != "holding a password of 20 characters\n" {
		t.Errorf("%v\n%s", err, out)
	}
}

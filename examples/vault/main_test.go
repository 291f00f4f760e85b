package main

import (
	"io"
	"strings"
	"testing"
)

func TestNeedsAnAddress(t *testing.T) {
	t.Setenv("VAULT_ADDR", "")
	if err := run(t.Context(), options{}, io.Discard); err == nil || !strings.Contains(err.Error(), "set VAULT_ADDR") {
		t.Errorf("run without an address = %v", err)
	}
}

//go:build linux && integration

package main

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestIntegrationCheckFaults goes through every fault that the fake provider can
// have in Renew and Close. Each check starts six providers, and some wait out a limit.
func TestIntegrationCheckFaults(t *testing.T) {
	params := scripts(t, "check/faults")
	config, err := filepath.Abs(filepath.Join(params.Dir, "main.tf"))
	if err != nil {
		t.Fatal(err)
	}
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		return errors.Join(setup(env), os.Symlink(config, filepath.Join(env.WorkDir, "main.tf")))
	}
	testscript.Run(t, params)
}

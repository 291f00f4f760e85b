//go:build unix

package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestTutorial runs the first command of the manual on a copy of its example.
func TestTutorial(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/command.md")
	if err != nil {
		t.Fatal(err)
	}
	params := scripts(t, "tutorial")
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		block := func(language string) []byte {
			return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(page)[1]
		}
		return errors.Join(setup(env),
			os.CopyFS(filepath.Join(env.WorkDir, "examples", "command"), os.DirFS("../../examples/command")),
			os.WriteFile(filepath.Join(env.WorkDir, "manual.sh"), block("sh"), 0o644),
			os.WriteFile(filepath.Join(env.WorkDir, "manual.tf"), block("hcl"), 0o644))
	}
	testscript.Run(t, params)
}

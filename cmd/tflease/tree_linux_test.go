package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestProcessTree has the scripts on the command's descendants and on process 1.
func TestProcessTree(t *testing.T) {
	t.Parallel()
	const container = "--user --map-root-user --pid --fork --kill-child --mount-proc"
	params := scripts(t, "tree")
	params.Condition = func(cond string) (bool, error) {
		if cond != "containers" {
			return false, fmt.Errorf("unknown condition %q", cond)
		}
		return exec.Command("unshare", append(strings.Fields(container), "true")...).Run() == nil, nil
	}
	// contain PROGRAM [ARG...] spawns a program as process 1 of a namespace of its
	// own, and sets $INIT to the id that it has outside.
	params.Cmds["contain"] = positive(1, func(ts *testscript.TestScript, args []string) {
		cmdSpawn(ts, append(strings.Fields("unshare "+container), args...))
		eventually(ts, func() string {
			children, err := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", jobOf(ts).cmd.Process.Pid))
			if err == nil && len(children) == 0 { // After an error, it has ended already.
				return "process 1 has not started"
			}
			ts.Setenv("INIT", strings.TrimSpace(string(children)))
			return ""
		})
	})
	testscript.Run(t, params)
}

//go:build integration

package main

import (
	"bufio"
	"bytes"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/testing/testbed"
)

func TestIntegrationLoginIsRevoked(t *testing.T) {
	program := filepath.Join(t.TempDir(), "stubs")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	vault, postgres := testbed.StartVault(t), testbed.StartPostgres(t)
	vault.MountDatabase(t, postgres, "app", time.Hour)

	for _, end := range []string{"exit status 0", "signal: killed"} {
		t.Run(end, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), program, testbed.Provider(t, "vault"), "database", "app")
			cmd.Env = append(testbed.Environ(t), "VAULT_ADDR="+vault.Addr, "VAULT_TOKEN="+vault.Token)
			var stderr bytes.Buffer
			cmd.Stderr, cmd.WaitDelay = &stderr, time.Minute
			stdin, _ := cmd.StdinPipe() // Start reports a lack of descriptors too.
			stdout, _ := cmd.StdoutPipe()
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			line, _ := bufio.NewReader(stdout).ReadString('\n')
			if logins := postgres.Logins(t, "app"); line != "holding a login\n" || len(logins) != 1 {
				t.Errorf("it said %q, and the logins are %q", line, logins)
			}

			if end == "signal: killed" {
				_ = cmd.Process.Kill()
			} else {
				_ = stdin.Close()
			}
			_ = cmd.Wait() // It waits for the guardian too, which shares stderr.
			if logins := postgres.Logins(t, "app"); cmd.ProcessState.String() != end || len(logins) > 0 || stderr.Len() > 0 {
				t.Errorf("it ended with %v and left the logins %q: %s", cmd.ProcessState, logins, &stderr)
			}
		})
	}
}

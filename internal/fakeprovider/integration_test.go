//go:build integration

package fakeprovider

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/tflease/tflease/internal/testing/testbed"
)

const configuration = `
terraform {
  required_providers {
    fake = { source = "example.com/tflease/fake" }
  }
}
provider "fake" { journal = "journal" }
data "fake_echo" "x" { input = { list = [1, true] } }
ephemeral "fake_lease" "db" {
  name        = "db"
  input       = data.fake_echo.x.output
  renew_after = "1h"
  renew { rotate = true }
  close { delay = "1ms" }
}
ephemeral "fake_nested" "all" {
  list { a = ephemeral.fake_lease.db.secret }
  map "k" { b = 1 }
  dynamic_list { value = [1, "two"] }
}
`

func TestIntegrationPeersDriveThePlugin(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for _, tool := range []string{"terraform", "tofu"} {
		for _, protocol := range []string{"5", "6"} {
			t.Run(tool+"/v"+protocol, func(t *testing.T) {
				dir := t.TempDir()
				pkg := filepath.Join(dir, "mirror/example.com/tflease/fake/1.0.0", runtime.GOOS+"_"+runtime.GOARCH)
				if err := errors.Join(
					os.MkdirAll(pkg, 0o700),
					os.Symlink(self, filepath.Join(pkg, "terraform-provider-fake")),
					os.WriteFile(filepath.Join(dir, "main.tf"), []byte(configuration), 0o600),
				); err != nil {
					t.Fatal(err)
				}
				for _, args := range [][]string{{"init", "-plugin-dir=mirror"}, {"plan"}} {
					cmd := exec.CommandContext(t.Context(), testbed.Tool(t, tool), args...)
					cmd.Dir, cmd.Env = dir, append(testbed.Environ(t), "FAKE_PROVIDER_PROTOCOL="+protocol)
					if output, err := cmd.CombinedOutput(); err != nil {
						t.Fatalf("%s: %v\n%s", args[0], err, output)
					}
				}
				journal, err := ReadJournal(filepath.Join(dir, "journal"))
				if err != nil || !slices.Equal(journal.Names("open"), []string{"db", "lease"}) || len(journal.Unclosed()) > 0 {
					t.Errorf("journal = %v, %v", journal, err)
				}
			})
		}
	}
}

//go:build integration

package main

import (
	"strings"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/testing/testbed"
)

func TestIntegrationProgram(t *testing.T) {
	vault, pg := testbed.StartVault(t), testbed.StartPostgres(t)
	vault.MountDatabase(t, pg, "app", time.Minute)
	t.Setenv("VAULT_ADDR", vault.Addr)
	t.Setenv("VAULT_TOKEN", vault.Token)
	t.Setenv("VAULT_AGENT_ADDR", "")

	for _, c := range []struct {
		secret, wantErr string
		wantClosed      int
	}{
		{"database/creds/app", "", 3},
		{"database/creds/absent", "reading database/creds/absent", 2},
		{"nothing/here", "no secret with a lease", 2},
	} {
		var log strings.Builder
		err := run(t.Context(), options{tokens: 2, ttl: time.Minute, secret: c.secret}, &log)
		if (err == nil) != (c.wantErr == "") || err != nil && !strings.Contains(err.Error(), c.wantErr) {
			t.Errorf("with %s, run = %v, want %q", c.secret, err, c.wantErr)
		}
		if closed := strings.Count(log.String(), "closed"); closed != c.wantClosed || strings.Contains(log.String(), "hvs.") {
			t.Errorf("with %s, want %d leases closed and no token in the log:\n%s", c.secret, c.wantClosed, &log)
		}
		if left := vault.Must(t, "LIST", "auth/token/accessors", nil).Data["keys"].([]any); len(left) != 1 {
			t.Errorf("with %s, %d tokens are left beside the root's", c.secret, len(left)-1)
		}
	}
}

//go:build integration

package main

import (
	"strings"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/testing/testbed"
)

func TestIntegrationProgram(t *testing.T) {
	vault := testbed.StartVault(t)
	t.Setenv("VAULT_ADDR", vault.Addr)
	t.Setenv("VAULT_AGENT_ADDR", "")

	for _, c := range []struct {
		token, wantErr string
		wantClosed     int
	}{
		{vault.Token, "", 2},
		{"wrong", "creating a token", 0},
	} {
		t.Setenv("VAULT_TOKEN", c.token)
		var log strings.Builder
		err := run(t.Context(), options{tokens: 2, ttl: time.Minute}, &log)
		if (err == nil) != (c.wantErr == "") || err != nil && !strings.Contains(err.Error(), c.wantErr) {
			t.Errorf("run = %v, want %q", err, c.wantErr)
		}
		if closed := strings.Count(log.String(), "closed"); closed != c.wantClosed || strings.Contains(log.String(), "hvs.") {
			t.Errorf("want %d leases closed and no token in the log:\n%s", c.wantClosed, &log)
		}
		if left := vault.Must(t, "LIST", "auth/token/accessors", nil).Data["keys"].([]any); len(left) != 1 {
			t.Errorf("%d tokens are left beside the root's", len(left)-1)
		}
	}
}

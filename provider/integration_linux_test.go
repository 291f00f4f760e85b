//go:build integration

package provider

import (
	"strings"
	"testing"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/testing/testbed"
)

type object = map[string]cty.Value

func TestIntegrationRealProviders(t *testing.T) {
	vault := testbed.StartVault(t)
	vault.Must(t, "POST", "secret/data/db", testbed.Object{"data": testbed.Object{"password": "hunter2"}})
	for _, test := range []struct {
		provider, typeName string
		settings, config   object
		check              func(result cty.Value) bool
	}{{
		provider: "random", typeName: "random_password",
		config: object{"length": cty.NumberIntVal(24)},
		check:  func(v cty.Value) bool { return len(v.GetAttr("result").AsString()) == 24 },
	}, {
		provider: "tls", typeName: "tls_private_key",
		config: object{"algorithm": cty.StringVal("ED25519")},
		check: func(v cty.Value) bool {
			return strings.HasPrefix(v.GetAttr("private_key_pem").AsString(), "-----BEGIN")
		},
	}, {
		provider: "vault", typeName: "vault_kv_secret_v2",
		settings: object{"address": cty.StringVal(vault.Addr), "token": cty.StringVal(vault.Token)},
		config:   object{"mount": cty.StringVal("secret"), "name": cty.StringVal("db")},
		check:    func(v cty.Value) bool { return v.GetAttr("data").AsValueMap()["password"].AsString() == "hunter2" },
	}} {
		t.Run(test.provider, func(t *testing.T) {
			p, diags := Start(t.Context(), testbed.Provider(t, test.provider))
			wantNone(t, diags)
			defer func() { wantNone(t, p.Stop()) }()
			for _, name := range p.EphemeralResourceTypes() {
				checkSchema(t, mustPass(p.EphemeralResourceSchema(name)))
			}
			for _, name := range p.DataSourceTypes() {
				checkSchema(t, mustPass(p.DataSourceSchema(name)))
			}
			wantNone(t, p.Configure(t.Context(), cty.ObjectVal(test.settings), nil))

			addr := mustPass(addrs.ParseAbsResourceInstance("ephemeral." + test.typeName + ".x"))
			reg, diags := p.Open(t.Context(), OpenRequest{Addr: addr, Config: cty.ObjectVal(test.config)})
			wantNone(t, diags)
			tracker := ephemeral.NewResources()
			wantNone(t, tracker.RegisterInstance(t.Context(), addr, reg))
			if result, _ := reg.Value.UnmarkDeep(); !test.check(result) {
				t.Errorf("result: %#v", result)
			}
			wantNone(t, tracker.Close(t.Context()))

			if test.provider == "vault" { // Its data sources are built on the older SDK.
				secret := mustPass(p.ReadDataSource(t.Context(), test.typeName, cty.ObjectVal(test.config), nil))
				if result, _ := secret.UnmarkDeep(); !test.check(result) || !secret.GetAttr("data").HasMark(Sensitive) {
					t.Errorf("data source: %#v", secret)
				}
			}
		})
	}
}

func TestIntegrationVaultLeaseIsRevokedAfterKill(t *testing.T) {
	vault, postgres := testbed.StartVault(t), testbed.StartPostgres(t)
	vault.MountDatabase(t, postgres, "app", time.Hour)
	leases := func() int {
		keys, _ := must(vault.Request("LIST", "sys/leases/lookup/database/creds/app", nil)).Data["keys"].([]any)
		return len(keys)
	}
	logins := func() string {
		return strings.TrimSpace(must(postgres.Query(postgres.User, postgres.Password, "select count(*) from pg_roles where rolname like 'v-%'")))
	}
	h := startHost(t, hostPlan{Vault: map[string]string{"binary": testbed.Provider(t, "vault"), "address": vault.Addr, "token": vault.Token}}).ready(t)
	if leases() != 1 || logins() != "1" {
		t.Fatalf("%d leases and %s logins before the kill, want one of each", leases(), logins())
	}
	start := time.Now()
	h.kill()
	eventually(t, "the lease to be revoked", func() bool { return leases() == 0 })
	t.Log("revoked after", time.Since(start))
	h.wantClean(t)
	if logins() != "0" || h.said() != "" {
		t.Errorf("%s logins are left; stderr: %s", logins(), h.said())
	}
}

func TestIntegrationKillsAtRandom(t *testing.T) { killAtRandom(t, 60) }

func TestIntegrationKillsInFlight(t *testing.T) { killInFlight(t, 625) }

func TestIntegrationOtherProtocol(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"EveryDeathClosesEveryLease":    TestEveryDeathClosesEveryLease,
		"GuardianHoldsNoStdout":         TestGuardianHoldsNoStdout,
		"GuardianEndsCommandFirst":      TestGuardianEndsCommandFirst,
		"NormalEnd":                     TestNormalEnd,
		"UnguardedProviderDiesWithHost": TestUnguardedProviderDiesWithHost,
		"GuardianKilled":                TestGuardianKilled,
		"GuardianFrozen":                TestGuardianFrozen,
		"GuardianClosesDespite":         TestGuardianClosesDespite,
		"StopWithStuckConnection":       TestStopWithStuckConnection,
		"StopWithStuckLogger":           TestStopWithStuckLogger,
		"StopManyStubbornProviders":     TestStopManyStubbornProviders,
		"StopFrozenWithLeaseOpen":       TestStopFrozenWithLeaseOpen,
		"StopEndsOwnChildrenOnly":       TestStopEndsOwnChildrenOnly,
	} {
		t.Run(name, test)
	}
}

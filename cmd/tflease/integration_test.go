//go:build unix && integration

package main

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tflease/tflease/internal/testing/testbed"
)

// secret has what a shell, an encoder or a trimmer would change.
const secret = " p\"a's$s `w` \\n ${x} %{y} <&>\t\r\n\x1b[0m é 密 🔑 \n\n"

func TestIntegrationCommand(t *testing.T) {
	vault, pg := testbed.StartVault(t), testbed.StartPostgres(t)
	vault.Must(t, "POST", "secret/data/db", testbed.Object{"data": testbed.Object{"password": secret}})
	vault.Must(t, "POST", "secret/data/postgres", testbed.Object{"data": testbed.Object{"password": pg.Password}})
	vault.MountDatabase(t, pg, "app", time.Hour)

	params := scripts(t, "integration")
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		if err := setup(env); err != nil {
			return err
		}
		for name, value := range map[string]string{
			"TF_PLUGIN_CACHE_DIR": "",
			"CHECKPOINT_DISABLE":  "1",
			"HOME":                env.WorkDir,
			"MIRROR":              testbed.PluginDir(t),
			"TERRAFORM":           testbed.Tool(t, "terraform"),
			"TOFU":                testbed.Tool(t, "tofu"),
			"PSQL":                testbed.Tool(t, "psql"),
			"VAULT_ADDR":          vault.Addr,
			"VAULT_TOKEN":         vault.Token,
			"PGHOST":              pg.Host,
			"PGPORT":              strconv.Itoa(pg.Port),
			"PGUSER":              pg.User,
			"PGDATABASE":          pg.Database,
		} {
			env.Setenv(name, value)
		}
		return os.WriteFile(filepath.Join(env.WorkDir, "secret"), []byte(secret), 0o600)
	}
	testscript.Run(t, params)
}

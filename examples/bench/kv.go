package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tflease/tflease/internal/testing/testbed"
)

const (
	kvCount = 1000

	kvConfig = `
ephemeral "tflease_vault_secret" "kv" {
  count = %d
  path  = "secret/data/s${count.index}"
}
`
	kvAgentConfig = `
exit_after_auth = true
auto_auth {
  method "token_file" { config = { token_file_path = "token" } }
}
template {
  source      = "secrets.tmpl"
  destination = "secrets"
}
`
	kvTemplate = `{{ with secret "secret/data/s%d" }}{{ .Data.data.value }}{{ end }}`
)

// manySecrets compares the ways to put KV secrets in one file. Each must write the same file.
func (l *lab) manySecrets(ctx context.Context, name string, startVault func(testing.TB) *testbed.Vault) experiment {
	dir := filepath.Join(l.dir, strings.ReplaceAll(name, " ", "-"))
	client := *l
	values := make([]string, kvCount)
	ready := sync.OnceValue(func() error {
		t := untested{ctx: ctx}
		vault := startVault(t)
		for i := range values {
			values[i] = rand.Text()
			vault.Must(t, http.MethodPost, fmt.Sprint("secret/data/s", i), testbed.Object{"data": testbed.Object{"value": values[i]}})
		}
		client.env = append(slices.Clone(l.env), "VAULT_ADDR="+vault.Addr, "VAULT_TOKEN="+vault.Token, "VAULT_CACERT="+vault.CACert)
		return l.prepare(dir, map[string]string{
			"main.tf": fmt.Sprintf(kvConfig, kvCount), "agent.hcl": kvAgentConfig, "token": vault.Token,
			"secrets.tmpl": repeat(kvCount, kvTemplate, "\n"),
		})
	})
	checked := func(program string, args ...string) side {
		return func(ctx context.Context) (figures, error) {
			f, err := client.timed(ready, dir, false, program, args...)(ctx)
			path := filepath.Join(dir, "secrets")
			if text, _ := os.ReadFile(path); err == nil && string(text) != strings.Join(values, "\n") {
				err = fmt.Errorf("%s did not write the secrets", program)
			}
			return f, errors.Join(err, os.RemoveAll(path))
		}
	}
	run := []string{"run", "-file", `F=join("\n", ephemeral.tflease_vault_secret.kv[*].data.data.value)`, "-file-args", "--", "cp", "{{F}}", "secrets"}
	return experiment{name: "kv, " + name, sides: []side{
		checked(l.program("tflease"), run...),
		checked(l.tool("vault"), "agent", "-config=agent.hcl"),
		checked(l.program("bare"), fmt.Sprint("-count=", kvCount), "-out=secrets"),
		checked(l.program("released"), run...),
	}, report: func(m []figures) []line {
		return []line{
			compare("1,000 KV secrets into one file, "+name, m[0]["ms"], "Vault Agent", m[1]["ms"], "ms").atMost(1),
			compare("the same", m[0]["ms"], "bare client", m[2]["ms"], "ms").atMost(4),
			compare("the same", m[0]["ms"], l.release, m[3]["ms"], "ms").atMost(1.1),
		}
	}}
}

//go:build linux && integration

package main

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/testing/testbed"
)

// A recipe is the code blocks of one section of the manual, by language.
type recipe map[string]string

func readRecipes(t *testing.T, name string) map[string]recipe {
	page, err := os.ReadFile("../../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	recipes := map[string]recipe{}
	for _, section := range strings.Split(string(page), "\n## ") {
		title, _, _ := strings.Cut(section, "\n")
		for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(section, -1) {
			if recipes[title] == nil {
				recipes[title] = recipe{}
			}
			recipes[title][block[1]] = block[2]
		}
	}
	return recipes
}

// command returns what the recipe runs, for a shell.
func (c recipe) command() string {
	if _, unit, found := strings.Cut(c["ini"], "ExecStart="); found {
		line, _, _ := strings.Cut(unit, "\n")
		return strings.ReplaceAll(line, "/usr/local/bin/", "")
	}
	if c["dockerfile"] != "" {
		return strings.Join(regexp.MustCompile(`"[^"]*"`).FindAllString(c["dockerfile"], -1), " ")
	}
	return c["sh"]
}

const logIn = `"$PSQL" -X -w -Atc 'select current_user' >got`

// A recipeTest is what a recipe needs around it, and what must come of it.
type recipeTest struct {
	prepare func(*vaultRoot)
	program string // the script that stands for the user's server, ci.sh or ssh
	check   func(*vaultRoot) error
}

// gotPrefix requires that the program wrote this to the file got.
func gotPrefix(want string) func(*vaultRoot) error {
	return func(r *vaultRoot) error {
		if got := r.read("got"); !strings.HasPrefix(got, strings.ReplaceAll(want, "@role", r.role)) {
			return fmt.Errorf("the program got %q, want %q", got, want)
		}
		return nil
	}
}

var loggedIn = gotPrefix("v-db-@role-")

var recipeTests = map[string]recipeTest{
	"A database login from Vault": {check: loggedIn},
	"A service":                   {program: logIn, check: loggedIn},
	"systemd":                     {program: logIn, check: loggedIn},
	"Containers":                  {program: logIn, check: loggedIn},
	"CI": {program: `set -x; test -z "$VAULT_TOKEN" && echo "$PGPASSWORD" >password && ` + logIn, check: func(r *vaultRoot) error {
		if strings.Contains(r.read("output"), strings.TrimSpace(r.read("password"))) {
			return errors.New("the password is in the log")
		}
		return loggedIn(r)
	}},
	"A templated file": {
		prepare: func(r *vaultRoot) {
			block, _, _ := strings.Cut(r.read("app.tflease.hcl"), "output")
			r.write("app.tflease.hcl", block)
		},
		program: logIn + ` "$(sed 's/^dsn = //' "$CONFIG")"`, check: loggedIn,
	},
	"KV secrets": {
		prepare: func(r *vaultRoot) {
			r.put("secret/data/@role", testbed.Object{"data": testbed.Object{"API_KEY": "stored"}})
		},
		program: `echo "$API_KEY" >got`, check: gotPrefix("stored\n"),
	},
	"A static role": {
		prepare: func(r *vaultRoot) { r.addStaticRole("1h") },
		program: `cat "$LOGIN" >got`, check: func(r *vaultRoot) error { return r.loginWorks(r.read("got")) },
	},
	"A PKI certificate": {
		prepare: func(r *vaultRoot) {
			r.put("pki/roles/@role", testbed.Object{"allow_any_name": true, "key_type": "ec", "ttl": "1h"})
		},
		program: `cat "$CERT" >cert; cat "$KEY" >key`,
		check: func(r *vaultRoot) error {
			_, err := tls.X509KeyPair([]byte(r.read("cert")), []byte(r.read("key")))
			return err
		},
	},
	"An SSH certificate": {
		prepare: func(r *vaultRoot) {
			r.addSSHRole(time.Hour)
			r.write(".ssh/id_ed25519.pub", newPublicKey(r.t))
		},
		program: `cat "${2#CertificateFile=}" >got`, check: func(r *vaultRoot) error { return sshCertificateIsValid(r.read("got")) },
	},
	"A JWT login": {prepare: (*vaultRoot).issueJWT, program: `cat "$LOGIN" >got`, check: gotPrefix(`{"password":`)},
	"Wrapping `terraform apply`": {
		prepare: func(r *vaultRoot) {
			r.env = append(r.env, "TF_CLI_ARGS_apply=-auto-approve")
			r.write("main.tf", `
				variable "db_password" { ephemeral = true }
				resource "terraform_data" "job" {
				  provisioner "local-exec" {
				    command     = "test \"$P\" = \"$PGPASSWORD\" && server"
				    environment = { P = var.db_password }
				  }
				}`)
		},
		program: logIn, check: loggedIn,
	},
}

// testRecipes runs each recipe as the page has it, but for the names of hosts,
// roles and folders.
func (s vaultServers) testRecipes(t *testing.T) {
	recipes, n := readRecipes(t, "recipes.md"), 0
	for title, c := range recipes {
		n++
		role := fmt.Sprintf("recipe%02d", n)
		t.Run(title, func(t *testing.T) {
			k, found := recipeTests[title]
			if !found {
				t.Fatal("no test runs this recipe")
			}
			r := s.root(t, role, time.Hour, time.Hour)
			localize := strings.NewReplacer(
				"db.internal/app", s.pg.Host+"/"+s.pg.Database, "db.internal -d app", s.pg.Host+" -d "+s.pg.Database, "deploy@web.internal", "deploy@127.0.0.1",
				"/etc/app", r.dir, `/app"`, `/@role"`, `/reports"`, `/@role-static"`, `/web"`, `/@role"`, `/deploy"`, `/@role"`, "/var/run/secrets/vault", r.dir,
			).Replace
			blocks := c["hcl"]
			if blocks == "" {
				blocks = recipes["A database login from Vault"]["hcl"]
			}
			r.write("main.tf", "")
			r.write("app.tflease.hcl", localize(blocks))
			r.write("app.tftpl", localize(c["text"]))
			r.installPrograms(k.program)
			if k.prepare != nil {
				k.prepare(r)
			}
			r.run(0, "sh", "-c", localize(c.command()))
			if err := k.check(r); err != nil {
				t.Errorf("%v\n%s", err, r.read("output"))
			}
			if left := s.pg.Logins(t, r.role); len(left) > 0 {
				t.Errorf("PostgreSQL still has %q", left)
			}
		})
	}
	if len(recipes) != len(recipeTests) {
		t.Errorf("the page has %d recipes, and the test %d", len(recipes), len(recipeTests))
	}
}

// testCommandExample runs the blocks of docs/builtin.md, with stand-ins for their programs.
func (s vaultServers) testCommandExample(t *testing.T) {
	r := s.root(t, "example", time.Hour, time.Hour)
	r.write("main.tf", readRecipes(t, "builtin.md")["tflease_command"]["hcl"])
	r.installPrograms(`case $1 in create) echo '{"value": "s3cret", "state": "key-17", "expires_in": 600}' ;; *) echo "$1 $(cat)" >>calls ;; esac`)
	got := r.run(0, "tflease", "run", "-quiet", "-target=ephemeral.tflease_command.cluster", "-env", "KEY=ephemeral.tflease_command.key.value", "--", "printenv", "KEY")
	if got != "s3cret\n" || r.read("calls") != "delete key-17\n" {
		t.Errorf("the job printed %q, and the later calls were %q", got, r.read("calls"))
	}
}

// installPrograms puts the programs that recipes name in the root's folder, and that on the PATH.
func (r *vaultRoot) installPrograms(script string) {
	for name, script := range map[string]string{
		"server": script, "ci.sh": script, "ssh": script, "keys": script, "kubectl": script,
		"psql":      `echo 'select current_user' | "$PSQL" -X -w -At "$@" >got`,
		"terraform": fmt.Sprintf(`exec %q "$@"`, testbed.Tool(r.t, "terraform")),
	} {
		// A file that this process had open for writing could be busy in a fork.
		install := exec.CommandContext(r.t.Context(), "sh", "-c", `cat >"$0" && chmod +x "$0"`, filepath.Join(r.dir, name))
		install.Stdin = strings.NewReader("#!/bin/sh\n" + script + "\n")
		if err := install.Run(); err != nil {
			r.t.Fatal(err)
		}
	}
	r.env = slices.Concat(r.env, []string{"PATH=" + r.dir + ":" + os.Getenv("PATH"), "HOME=" + r.dir})
}

// issueJWT writes the file jwt, makes Vault accept it for the role app, and takes the root token away.
func (r *vaultRoot) issueJWT() {
	public, private, _ := ed25519.GenerateKey(nil) // The system's randomness does not fail.
	der, _ := x509.MarshalPKIXPublicKey(public)    // It knows this type.
	encode := func(members testbed.Object) string {
		text, _ := json.Marshal(members) // They are strings and numbers.
		return base64.RawURLEncoding.EncodeToString(text)
	}
	signed := encode(testbed.Object{"alg": "EdDSA"}) + "." + encode(testbed.Object{"sub": "job", "aud": "vault", "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix()})
	r.write("jwt", signed+"."+base64.RawURLEncoding.EncodeToString(ed25519.Sign(private, []byte(signed)))+"\n")

	r.appRole(testbed.Object{}, "database/creds/@role", "sys/leases/revoke") // for its policy
	r.put("sys/auth/jwt", testbed.Object{"type": "jwt"})
	r.put("auth/jwt/config", testbed.Object{
		"jwt_validation_pubkeys": string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})), "jwt_supported_algs": "EdDSA",
	})
	r.put("auth/jwt/role/app", testbed.Object{"role_type": "jwt", "user_claim": "sub", "bound_audiences": "vault", "token_policies": r.role, "token_ttl": "1h"})
	r.env = append(r.env, "VAULT_TOKEN=")
}

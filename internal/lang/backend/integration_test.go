//go:build integration

package backend

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/state"
	"github.com/tflease/tflease/internal/leaf/marks"
	"github.com/tflease/tflease/internal/testing/testbed"
	"github.com/tflease/tflease/provider"
)

// applied gives a state like that of [stateWith], for the workspace's name. The
// random provider is in it because init wants every provider that a state has.
const applied = `
terraform {
  required_providers {
    random = { source = "registry.terraform.io/hashicorp/random" }
  }
}
resource "terraform_data" "thing" { input = terraform.workspace }
resource "random_password" "p" {
  length  = 12
  keepers = { open = "a", closed = sensitive("b") }
}
output "plain" { value = terraform.workspace }
output "hidden" {
  value     = "` + secret + `"
  sensitive = true
}
`

// useOnly leaves one tool on the PATH.
func useOnly(t *testing.T, tool string) {
	bin := t.TempDir()
	must(0, os.Symlink(testbed.Tool(t, tool), filepath.Join(bin, tool)))
	t.Setenv("PATH", bin)
}

func withEachTool(t *testing.T, test func(t *testing.T, tool string)) {
	for _, tool := range []string{"terraform", "tofu"} {
		t.Run(tool, func(t *testing.T) {
			useOnly(t, tool)
			test(t, tool)
		})
	}
}

func realFolder(t *testing.T, main string) *folder {
	f := newFolder(t, main)
	f.environ = testbed.Environ(t)
	return f
}

func (f *folder) run(tool string, args ...string) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, testbed.Tool(f.t, tool), args...)
	cmd.Dir, cmd.Env = f.dir, f.environ
	if out, err := cmd.CombinedOutput(); err != nil {
		f.t.Fatalf("%s %v: %v\n%s", tool, args, err, out)
	}
}

func (f *folder) apply(tool string, initArgs ...string) {
	f.t.Helper()
	f.run(tool, append([]string{"init", "-input=false", "-plugin-dir=" + testbed.PluginDir(f.t)}, initArgs...)...)
	f.run(tool, "apply", "-input=false", "-auto-approve")
}

// olderBy tells a provider that what it decodes is some versions older than it is.
type olderBy struct {
	versions int64
	state.Decoder
}

func (o olderBy) DecodeState(ctx context.Context, typeName string, version int64, attributes []byte) (cty.Value, hcl.Diagnostics) {
	return o.Decoder.DecodeState(ctx, typeName, version-o.versions, attributes)
}

func TestIntegrationRealProvider(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool string) {
		f := realFolder(t, applied)
		f.apply(tool)
		f.has("default")

		p, diags := provider.Start(t.Context(), testbed.Provider(t, "random"))
		if diags != nil {
			t.Fatal(diags)
		}
		defer p.Stop() //nolint:errcheck // It holds no lease.
		s, _ := f.reader().Root(t.Context())
		instance := s.Instances(addrs.ModuleInstance{}, addrs.Resource{Type: "random_password", Name: "p"})[0]
		for behind := range int64(2) { // as it was written, and then through the provider's upgrade
			v, diags := instance.Value(t.Context(), olderBy{behind, p})
			if diags != nil {
				t.Fatal(diags)
			}
			keepers := cty.MapVal(map[string]cty.Value{"open": cty.StringVal("a"), "closed": cty.StringVal("b").Mark(marks.Sensitive)})
			if result, had := v.GetAttr("result").Unmark(); len(had) != 1 || len(result.AsString()) != 12 || !v.GetAttr("keepers").RawEquals(keepers) {
				t.Errorf("%d versions behind: %#v", behind, v)
			}
		}
	})
}

func TestIntegrationPostgresBackend(t *testing.T) {
	pg := testbed.StartPostgres(t)
	address := func(password string) string {
		return fmt.Sprintf("postgres://%s:%s@%s:%d/%s?sslmode=disable", pg.User, password, pg.Host, pg.Port, pg.Database)
	}
	withEachTool(t, func(t *testing.T, tool string) {
		f := realFolder(t, applied+"terraform {\n backend \"pg\" {}\n}\n")
		f.apply(tool, "-backend-config=conn_str="+address(pg.Password), "-backend-config=schema_name="+tool)
		f.run(tool, "workspace", "new", "eu")
		f.run(tool, "apply", "-input=false", "-auto-approve")
		rows := func() string {
			return must(pg.Query(pg.User, pg.Password, "SELECT name, xmin, md5(data) FROM "+tool+".states ORDER BY name"))
		}
		before := rows()

		f.has("eu")
		f.environ = append(f.environ, "TF_WORKSPACE=default")
		f.has("default")
		f.environ = append(f.environ, "TF_WORKSPACE=typo")
		f.refuses(`"typo"`, "does not exist")

		source := func(password string) string {
			return fmt.Sprintf("backend = \"pg\"\nconfig = { conn_str = %q, schema_name = %q }\n", address(password), tool)
		}
		f.remoteHas(source(pg.Password), "default")
		f.remoteHas(source(pg.Password)+`workspace = "eu"`, "eu")
		f.remoteRefuses(source(pg.Password)+`workspace = "typo"`, `"typo"`, "does not exist")
		f.remoteRefuses(source(secret), "password authentication failed")

		if after := rows(); after != before {
			t.Errorf("the backend held\n%s\nand now holds\n%s", before, after)
		}
		if copies := must(filepath.Glob(filepath.Join(f.dir, "*.tfstate*"))); copies != nil {
			t.Errorf("there are copies of the state: %v", copies)
		}
	})
}

// A stateServer is the other end of the http backend.
type stateServer struct {
	mu      sync.Mutex
	state   []byte
	methods []string
}

// httpPassword would change if a tool took it for a template.
const httpPassword = secret + "${a}$${b}%{c}"

func (s *stateServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.methods = append(s.methods, r.Method)
	switch _, password, _ := r.BasicAuth(); {
	case password != httpPassword:
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path != "/state" || r.Method == http.MethodGet && s.state == nil:
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodGet:
		_, _ = w.Write(s.state)
	case r.Method == http.MethodPost:
		s.state, _ = io.ReadAll(r.Body)
	}
}

// takeMethods returns the distinct methods since it was last called.
func (s *stateServer) takeMethods() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	methods := slices.Compact(slices.Sorted(slices.Values(s.methods)))
	s.methods = nil
	return strings.Join(methods, " ")
}

// serveState returns the arguments for a backend block, a line each.
func serveState(t *testing.T) (*stateServer, string) {
	s := new(stateServer)
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	return s, fmt.Sprintf("address = %q\nlock_address = %[1]q\nunlock_address = %[1]q\nusername = \"me\"\npassword = %q\n",
		server.URL+"/state", templateEscaper.Replace(httpPassword))
}

func httpSource(arguments string) string {
	return "backend = \"http\"\nconfig = {\n" + arguments + "}\n"
}

func TestIntegrationHTTPBackend(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool string) {
		server, arguments := serveState(t)
		f := realFolder(t, applied+"terraform {\n backend \"http\" {\n"+arguments+"}\n}\n")
		f.apply(tool)
		if methods := server.takeMethods(); methods != "GET LOCK POST UNLOCK" {
			t.Fatalf("applying took %s", methods)
		}

		f.has("default")
		f.remoteHas(httpSource(arguments), "default")
		f.remoteRefuses(httpSource(strings.ReplaceAll(arguments, "/state", "/none")), "There is no state")
		f.remoteRefuses(httpSource(strings.ReplaceAll(arguments, "{a}", "{z}")), "requires auth")
		f.remoteRefuses(httpSource(arguments+"pasword = secret\n"), "pasword")
		f.remoteRefuses(httpSource(arguments)+`workspace = "eu"`, "workspaces not supported")
		if methods := server.takeMethods(); methods != "GET" {
			t.Errorf("reading took %s", methods)
		}
	})
}

const keys = `
key_provider "pbkdf2" "k" {
  passphrase = local.passphrase
  iterations = 200000
}
method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
`

func encrypting(settings string) string {
	return "variable \"passphrase\" { sensitive = true }\nlocals { passphrase = \"${var.passphrase}!\" }\n" +
		"terraform {\n encryption {\n" + settings + "\n}\n}\n"
}

func TestIntegrationEncryptedState(t *testing.T) {
	useOnly(t, "tofu")
	server, arguments := serveState(t)
	var local *folder
	for _, backend := range []string{"terraform {\n backend \"http\" {\n" + arguments + "}\n}\n", ""} {
		f := realFolder(t, applied+backend+encrypting(keys+"state { method = method.aes_gcm.m }"))
		f.environ = append(f.environ, "TF_VAR_passphrase="+secret)
		f.apply("tofu")
		f.environ = append(f.environ, "TF_VAR_passphrase=another "+secret)
		f.refuses("decryption failed")
		f.vars = []config.VarArg{{Text: "passphrase=" + secret}}
		f.has("default")
		local = f
	}
	path := filepath.Join(local.dir, "terraform.tfstate")
	encrypted := string(must(os.ReadFile(path)))
	if strings.Contains(encrypted, secret) {
		t.Fatal("the state is not encrypted")
	}
	server.takeMethods()

	fromFile := fmt.Sprintf("backend = \"local\"\nconfig = { path = %q }", path)
	f := realFolder(t, "")
	f.remoteRefuses(fromFile, "is encrypted, and neither")

	// The reader's own state has another method, and half of its settings are in the environment.
	f.write("main.tf", encrypting(keys+"method \"unencrypted\" \"none\" {}\nstate { method = method.unencrypted.none }"))
	f.vars = local.vars
	f.environ = append(f.environ, `TF_ENCRYPTION={"remote_state_data_sources": {"remote_state_data_source": {"other": {"method": "method.aes_gcm.m"}}}}`)
	f.remoteHas(fromFile, "default")
	f.remoteHas(httpSource(arguments), "default")

	f = realFolder(t, "")
	f.file = path
	f.environ = append(f.environ, "TF_ENCRYPTION="+strings.Replace(keys, "local.passphrase", `"`+secret+`!"`, 1)+"state { method = method.aes_gcm.m }")
	f.has("default")

	beside := must(filepath.Glob(filepath.Join(local.dir, "*tfstate*")))
	if methods := server.takeMethods(); methods != "GET" || len(beside) != 1 || string(must(os.ReadFile(path))) != encrypted {
		t.Errorf("reading took %s, or changed or added to %v", methods, beside)
	}
}

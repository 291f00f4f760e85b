//go:build unix && integration

package main

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tflease/tflease/internal/testing/testbed"
)

var registries = []string{"registry.terraform.io", "registry.opentofu.org"}

// printer is added to each root. It has the tool print local.value in every apply.
const printer = `
resource "terraform_data" "printer" {
  triggers_replace = uuid()
  provisioner "local-exec" {
    command     = "printf %s \"$VALUE\" > \"$PRINTED\""
    environment = { VALUE = jsonencode(local.value) }
  }
}
`

// TestIntegrationRoots holds tflease to what Terraform and OpenTofu make of the
// same folder. Each script is a root with a local.value, and runs once for each
// tool, which is $TOOL and a condition. Beside the usual commands it has:
//
//	init [ARG...]        the tool's init
//	apply JSON [ARG...]  the tool's apply, in which local.value must be JSON
//	gives JSON [ARG...]  tflease run, in which local.value must be JSON
//	agree JSON [ARG...]  all three, the last two with the arguments
//	refuse PATTERN       init or apply fails, and tflease with that error
//	expand FILE...       replaces $WORK in the files
//	pack DIR             makes a packed mirror with the provider zipped/fake
//	database             makes a database for this script alone, at $PG_URL
func TestIntegrationRoots(t *testing.T) {
	t.Parallel()
	cliConfig, pg := mirrorProviders(t), testbed.StartPostgres(t)
	states := httptest.NewServer(&httpBackend{states: map[string][]byte{}})
	t.Cleanup(states.Close)
	bin := t.TempDir()
	for _, tool := range []string{"terraform", "tofu"} {
		if err := os.Symlink(testbed.Tool(t, tool), filepath.Join(bin, tool)); err != nil {
			t.Fatal(err)
		}
	}

	for _, tool := range []string{"terraform", "tofu"} {
		t.Run(tool, func(t *testing.T) {
			params := scripts(t, "roots")
			setup := params.Setup
			params.Setup = func(env *testscript.Env) error {
				err := setup(env)
				for name, value := range map[string]string{
					"TOOL":                tool,
					"PATH":                bin + string(filepath.ListSeparator) + env.Getenv("PATH"),
					"PRINTED":             filepath.Join(env.WorkDir, "printed"),
					"TF_CLI_CONFIG_FILE":  cliConfig,
					"TF_PLUGIN_CACHE_DIR": "",
					"CHECKPOINT_DISABLE":  "1",
					"HTTP_URL":            states.URL + "/" + tool,
				} {
					env.Setenv(name, value)
				}
				return err
			}
			params.Condition = func(name string) (bool, error) {
				if name != "terraform" && name != "tofu" {
					return false, errors.New("unknown condition " + name)
				}
				return name == tool, nil
			}
			params.Cmds["init"] = positive(0, cmdInit)
			params.Cmds["apply"] = positive(1, cmdApply)
			params.Cmds["gives"] = positive(1, cmdGives)
			params.Cmds["refuse"] = positive(1, cmdRefuse)
			params.Cmds["expand"] = positive(1, cmdExpand)
			params.Cmds["pack"] = positive(1, cmdPack)
			params.Cmds["database"] = positive(0, func(ts *testscript.TestScript, _ []string) { cmdDatabase(ts, pg) })
			params.Cmds["agree"] = positive(1, func(ts *testscript.TestScript, args []string) {
				cmdInit(ts, nil)
				cmdApply(ts, args)
				cmdGives(ts, args)
			})
			testscript.Run(t, params)
		})
	}
}

// mirrorProviders gives a CLI configuration under which init can install from a
// local folder only. It has the fake and the random provider, for both registries.
func mirrorProviders(t *testing.T) string {
	dir := t.TempDir()
	fake, err := exec.LookPath("terraform-provider-fake")
	for _, host := range registries {
		for source, binary := range map[string]string{"hashicorp/fake": fake, "acme/fake": fake, "hashicorp/random": testbed.Provider(t, "random")} {
			pkg := filepath.Join(dir, host, source, "1.0.0", runtime.GOOS+"_"+runtime.GOARCH)
			err = errors.Join(err, os.MkdirAll(pkg, 0o755), os.Symlink(binary, filepath.Join(pkg, "terraform-provider-"+filepath.Base(source))))
		}
	}
	path := filepath.Join(dir, "mirror.tfrc")
	text := "provider_installation {\n  filesystem_mirror {\n    path = " + strconv.Quote(dir) + "\n  }\n}\n"
	if err := errors.Join(err, os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

// runTool runs a subcommand of $TOOL. A first argument -chdir goes before it.
func runTool(ts *testscript.TestScript, subcommand string, args []string) error {
	dir, line := ts.MkAbs("."), strings.Fields(subcommand+" -input=false -no-color")
	if len(args) > 0 && strings.HasPrefix(args[0], "-chdir=") {
		dir += "/" + strings.TrimPrefix(args[0], "-chdir=") // not cleaned, since dir may be a link
		line, args = append([]string{args[0]}, line...), args[1:]
	}
	ts.Check(os.WriteFile(dir+"/printer.tf", []byte(printer), 0o600))
	return ts.Exec(ts.Getenv("TOOL"), append(line, args...)...)
}

func cmdInit(ts *testscript.TestScript, args []string) { ts.Check(runTool(ts, "init", args)) }

func cmdApply(ts *testscript.TestScript, args []string) {
	ts.Check(os.RemoveAll(ts.Getenv("PRINTED")))
	ts.Check(runTool(ts, "apply -auto-approve", args[1:]))
	if got := ts.ReadFile(ts.Getenv("PRINTED")); got != args[0] {
		ts.Fatalf("%s printed\n%s\nwant\n%s", ts.Getenv("TOOL"), got, args[0])
	}
}

func runTflease(ts *testscript.TestScript, args []string) error {
	args = append([]string{"run", "-env", "VALUE=jsonencode(local.value)"}, args...)
	return ts.Exec("tflease", append(args, "--", "printenv", "VALUE")...)
}

func cmdGives(ts *testscript.TestScript, args []string) {
	ts.Check(runTflease(ts, args[1:]))
	if got := ts.ReadFile("stdout"); got != args[0]+"\n" {
		ts.Fatalf("tflease gave\n%swant\n%s", got, args[0])
	}
}

func cmdRefuse(ts *testscript.TestScript, args []string) {
	if runTool(ts, "init", nil) == nil && runTool(ts, "apply -auto-approve", nil) == nil {
		ts.Fatalf("%s accepts this root", ts.Getenv("TOOL"))
	}
	if runTflease(ts, nil) == nil || !pattern(ts, args[0]).MatchString(ts.ReadFile("stderr")) {
		ts.Fatalf("tflease did not fail with %s", args[0])
	}
}

func cmdExpand(ts *testscript.TestScript, args []string) {
	for _, name := range args {
		ts.Check(os.WriteFile(ts.MkAbs(name), []byte(strings.ReplaceAll(ts.ReadFile(name), "$WORK", ts.Getenv("WORK"))), 0o600))
	}
}

// cmdDatabase keeps scripts apart. The pg backend's locks cover a whole database,
// whatever the schema, and a tool that finds one taken fails.
func cmdDatabase(ts *testscript.TestScript, pg *testbed.Postgres) {
	name := ts.Name() + "_" + ts.Getenv("TOOL")
	_, err := pg.Query(pg.User, pg.Password, "CREATE DATABASE "+name)
	ts.Check(err)
	address := url.URL{
		Scheme: "postgres", User: url.UserPassword(pg.User, pg.Password),
		Host: net.JoinHostPort(pg.Host, strconv.Itoa(pg.Port)), Path: name, RawQuery: "sslmode=disable",
	}
	ts.Setenv("PG_URL", address.String())
}

// cmdPack zips a script that runs the fake provider, which is quicker than
// zipping the provider.
func cmdPack(ts *testscript.TestScript, args []string) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	header := &zip.FileHeader{Name: "terraform-provider-fake_v1.2.3"}
	header.SetMode(0o755)
	script, err := archive.CreateHeader(header)
	ts.Check(err)
	_, err = io.WriteString(script, "#!/bin/sh\nexec terraform-provider-fake\n")
	ts.Check(errors.Join(err, archive.Close()))
	for _, host := range registries {
		dir := filepath.Join(ts.MkAbs(args[0]), host, "zipped", "fake")
		ts.Check(os.MkdirAll(dir, 0o755))
		ts.Check(os.WriteFile(filepath.Join(dir, "terraform-provider-fake_1.2.3_"+runtime.GOOS+"_"+runtime.GOARCH+".zip"), packed.Bytes(), 0o600))
	}
}

// httpBackend is a server for the http backend. It keeps a state for each path.
type httpBackend struct {
	mu     sync.Mutex
	states map[string][]byte
}

func (b *httpBackend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	b.mu.Lock()
	defer b.mu.Unlock()
	switch user, password, _ := r.BasicAuth(); {
	case user != "reader" || password != "http-password":
		w.WriteHeader(http.StatusUnauthorized)
	case err != nil:
		w.WriteHeader(http.StatusBadRequest)
	case r.Method == http.MethodPost:
		b.states[r.URL.Path] = body
	case b.states[r.URL.Path] == nil:
		w.WriteHeader(http.StatusNotFound)
	default:
		_, _ = w.Write(b.states[r.URL.Path]) // the client reports a short answer
	}
}

package run

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/rogpeppe/go-internal/txtar"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tflease/tflease/internal/fakeprovider"
	"github.com/tflease/tflease/provider"
)

func TestMain(m *testing.M) {
	if os.Getenv(strictVariable) != "" {
		if err := serveStrict(); err != nil {
			log.Fatal(err)
		}
		return
	}
	if fakeprovider.Requested() {
		fakeprovider.Serve()
		return
	}
	provider.Guard()
	os.Exit(m.Run())
}

// withFake asks for X = expr of a configuration whose provider is this binary.
// journal reads the calls that it has had.
func withFake(t *testing.T, src, expr string) (req Request, journal func() fakeprovider.Journal) {
	t.Helper()
	dir := folder(t, src)
	pkg := filepath.Join(dir, "terraform.d/plugins/registry.terraform.io/hashicorp/fake/1.0.0", runtime.GOOS+"_"+runtime.GOARCH)
	self, err := os.Executable()
	if err == nil {
		err = os.MkdirAll(pkg, 0o700)
	}
	if err == nil {
		err = os.Symlink(self, filepath.Join(pkg, "terraform-provider-fake"+filepath.Ext(strings.TrimSuffix(self, ".test"))))
	}
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, "journal")
	req = Request{Dir: dir, Exports: export(expr), Provider: []provider.Option{
		provider.WithEnv("FAKE_PROVIDER_JOURNAL="+path, "GORACE=atexit_sleep_ms=0"),
	}}
	return req, func() fakeprovider.Journal {
		journal, err := fakeprovider.ReadJournal(path)
		if err != nil {
			t.Fatal(err)
		}
		if open := journal.Unclosed(); len(open) > 0 {
			t.Errorf("left open: %v", open)
		}
		return journal
	}
}

// folder writes a configuration: JSON if it looks like it. More files may follow
// it, each after a line "-- NAME --".
func folder(t *testing.T, src string) string {
	t.Helper()
	dir, name := t.TempDir(), "main.tf"
	if strings.HasPrefix(src, "{") {
		name += ".json"
	}
	archive := txtar.Parse([]byte(src))
	for _, file := range append(archive.Files, txtar.File{Name: name, Data: archive.Comment}) {
		path := filepath.Join(dir, file.Name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, file.Data, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// printed is what HCL's own writer, which shows the values of variables, makes
// of diags.
func printed(t *testing.T, e *Engine, diags hcl.Diagnostics) string {
	t.Helper()
	var out strings.Builder
	if err := hcl.NewDiagnosticTextWriter(&out, e.Sources(), 0, false).WriteDiagnostics(diags); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// opened opens and closes. It gives NAME=JSON for each value, and the diagnostics.
func opened(t *testing.T, req Request) string {
	t.Helper()
	e, diags := Load(req)
	var out strings.Builder
	if !diags.HasErrors() {
		first, more := e.Open(t.Context())
		diags = append(diags, more...)
		out.WriteString(shown(t, first.Values))
	}
	return out.String() + printed(t, e, append(diags, e.Close(t.Context())...))
}

// shown gives a line of NAME=JSON for each value.
func shown(t *testing.T, values []Value) string {
	t.Helper()
	var out strings.Builder
	for _, v := range values {
		plain, _ := v.Value.UnmarkDeep()
		encoded, err := ctyjson.SimpleJSONValue{Value: plain}.MarshalJSON()
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(&out, "%s=%s\n", v.Name, encoded)
	}
	return out.String()
}

// validated gives the diagnostics of loading, validating and closing.
func validated(t *testing.T, req Request) string {
	t.Helper()
	e, diags := Load(req)
	if !diags.HasErrors() {
		diags = append(diags, e.Validate(t.Context())...)
	}
	return printed(t, e, append(diags, e.Close(t.Context())...))
}

// wantEach asks req for each expression in turn, and looks for its text.
func wantEach(t *testing.T, req Request, wants map[string]string) {
	t.Helper()
	for expr, want := range wants {
		req.Exports = export(expr)
		if got := opened(t, req); !strings.Contains(got, want) {
			t.Errorf("%s: missing %q in:\n%s", expr, want, got)
		}
	}
}

func export(expr string) []Export { return []Export{{Name: "X", Expr: expr}} }

func wantAll(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("missing %q in:\n%s", want, got)
		}
	}
}

// rewrite replaces a file's content. A file system may wait for the disk when
// a file is emptied first, as by os.WriteFile.
func rewrite(tb testing.TB, dir, name, content string) {
	tb.Helper()
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		tb.Fatal(err)
	}
	_, err = file.WriteString(content)
	if err := errors.Join(err, file.Truncate(int64(len(content))), file.Close()); err != nil {
		tb.Fatal(err)
	}
}

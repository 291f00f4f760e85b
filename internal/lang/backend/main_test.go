package backend

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/state"
	"github.com/tflease/tflease/internal/leaf/marks"
)

// secret is in the tests' states and backends, and must be in no error.
const secret = "hunter2-hunter2-hunter2"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A folder is a root module, with a private folder beside it.
type folder struct {
	t            testing.TB
	dir, private string
	file         string
	environ      []string
	vars         []config.VarArg
}

func newFolder(t testing.TB, main string) *folder {
	f := &folder{t: t, dir: must(filepath.EvalSymlinks(t.TempDir())), private: t.TempDir()}
	f.write("main.tf", main)
	t.Cleanup(func() {
		if left := must(os.ReadDir(f.private)); len(left) > 0 {
			t.Errorf("left in the private folder: %v", left)
		}
	})
	return f
}

func (f *folder) write(name, content string) string {
	path := filepath.Join(f.dir, name)
	must(0, os.MkdirAll(filepath.Dir(path), 0o700))
	must(0, os.WriteFile(path, []byte(content), 0o700))
	return path
}

func (f *folder) reader() *Reader {
	f.t.Helper()
	root, diags := config.Read(f.dir, f.environ, f.vars)
	if diags.HasErrors() {
		f.t.Fatal(diags)
	}
	return NewReader(Config{Root: root, Environ: f.environ, File: f.file, PrivateDir: func() (string, error) { return f.private, nil }})
}

var thing = addrs.Resource{Mode: addrs.ManagedResourceMode, Type: "terraform_data", Name: "thing"}

// stateWith returns a state that has text as terraform_data.thing's input, and as the output "plain".
func stateWith(text string) string {
	return fmt.Sprintf(`{"version": 4, "outputs": {
		"plain": {"value": %q, "type": "string"}, "hidden": {"value": %q, "type": "string", "sensitive": true}},
		"resources": [{"mode": "managed", "type": "terraform_data", "name": "thing",
		"instances": [{"attributes": {"input": {"value": %[1]q, "type": "string"}}}]}]}`, text, secret)
}

// has requires that terraform_data.thing has this input in the root's state.
func (f *folder) has(want string) {
	f.t.Helper()
	s, diags := f.reader().Root(f.t.Context())
	if diags != nil || len(s.Instances(addrs.ModuleInstance{}, thing)) != 1 {
		f.t.Fatalf("the resource with %q was not found: %v", want, diags)
	}
	v, diags := s.Instances(addrs.ModuleInstance{}, thing)[0].Value(f.t.Context(), state.Builtin)
	if diags != nil || !v.GetAttr("input").RawEquals(cty.StringVal(want)) {
		f.t.Errorf("got %#v, %v; want the input %q", v, diags, want)
	}
}

// lacks requires that the root's state can be read, and does not have terraform_data.thing.
func (f *folder) lacks(parts ...string) {
	f.t.Helper()
	s, diags := f.reader().Root(f.t.Context())
	if diags != nil || s.Instances(addrs.ModuleInstance{}, thing) != nil {
		f.t.Fatalf("want a state without the resource: %v", diags)
	}
	wantError(f.t, s.NotApplied(thing.String()), append(parts, "apply the configuration first")...)
}

func (f *folder) refuses(parts ...string) {
	f.t.Helper()
	_, diags := f.reader().Root(f.t.Context())
	wantError(f.t, diags, parts...)
}

// remoteConfig decodes the body of a terraform_remote_state, in which "secret" is a sensitive string.
func remoteConfig(src string) cty.Value {
	file, diags := hclsyntax.ParseConfig([]byte(src), "test.tf", hcl.InitialPos)
	v, more := hcldec.Decode(file.Body, state.RemoteSchema.Spec(), &hcl.EvalContext{Variables: map[string]cty.Value{
		"secret": cty.StringVal(secret).Mark(marks.Sensitive), "unknown": cty.DynamicVal,
	}})
	diags = append(diags, more...)
	if diags.HasErrors() {
		panic(diags)
	}
	return v
}

func remoteAddr(text string) addrs.AbsResourceInstance {
	addr, diags := addrs.ParseAbsResourceInstance(text)
	if diags != nil {
		panic(diags)
	}
	return addr
}

func (f *folder) remote(src string) (cty.Value, hcl.Diagnostics) {
	return f.reader().Remote(f.t.Context(), remoteAddr("data.terraform_remote_state.other"), remoteConfig(src))
}

// remoteHas requires the outputs of [stateWith].
func (f *folder) remoteHas(src, plain string) {
	f.t.Helper()
	want := cty.ObjectVal(map[string]cty.Value{"plain": cty.StringVal(plain), "hidden": cty.StringVal(secret).Mark(marks.Concealed)})
	if v, diags := f.remote(src); diags != nil || !v.GetAttr("outputs").RawEquals(want) {
		f.t.Errorf("with\n%s\ngot %#v, %v", src, v, diags)
	}
}

func (f *folder) remoteRefuses(src string, parts ...string) {
	f.t.Helper()
	_, diags := f.remote(src)
	wantError(f.t, diags, parts...)
}

func wantError(t testing.TB, diags hcl.Diagnostics, parts ...string) {
	t.Helper()
	if len(diags) != 1 || !diags.HasErrors() || strings.Contains(diags.Error(), "hunter2") {
		t.Errorf("want one error with %q and no secret, got: %v", parts, diags)
		return
	}
	for _, part := range parts {
		if !strings.Contains(diags.Error(), part) {
			t.Errorf("no %q in: %v", part, diags)
		}
	}
}

package eval

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/rogpeppe/go-internal/txtar"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/marks"
	"github.com/tflease/tflease/internal/leaf/redact"
	"github.com/tflease/tflease/internal/leaf/schema"
)

// A trial is a request, and the folder that it is made of.
type trial struct {
	Dir     string
	Environ []string
	Vars    []config.VarArg
	Exports []Export
	Targets []string
	Outputs []string
	Expires []Expiry
}

// A world stands in for all that is outside the evaluator. It has the provider
// fake, whose blocks answer with their arguments, and a state with nothing in it.
type world struct {
	*Graph
	secrets redact.Secrets
	opened  []string // the addresses of the instances, in order
	// untrimmed has leases keep all their attributes, as those that can be replaced do.
	untrimmed bool
}

var (
	fakeConfig = &schema.Schema{Attributes: map[string]*schema.Attribute{"token": {Type: cty.String, Optional: true, Sensitive: true}}}
	fakeBlock  = &schema.Schema{
		Attributes: map[string]*schema.Attribute{
			"name":   {Type: cty.String, Optional: true},
			"input":  {Type: cty.DynamicPseudoType, Optional: true},
			"output": {Type: cty.DynamicPseudoType, Computed: true}, // the input
			"id":     {Type: cty.String, Computed: true},            // the address
			"trail":  {Type: cty.String, Computed: true},            // the address and the input, if that is a string
			"secret": {Type: cty.String, Computed: true},            // the provider's token
		},
		Blocks: map[string]*schema.Nested{"map": {Nesting: schema.NestingMap, Schema: &schema.Schema{
			Attributes: map[string]*schema.Attribute{"a": {Type: cty.String, Optional: true}},
		}}},
	}
)

func (w *world) FindProvider(need ProviderNeed) hcl.Diagnostics {
	if need.Source.Type != "fake" {
		return diag.Errorf(&need.At, "Provider not available", "There is no %s.", need.Source)
	}
	return nil
}

func (w *world) ConfigSchema(_ context.Context, p *Provider) (*schema.Schema, hcl.Diagnostics) {
	return fakeConfig, w.FindProvider(p.Need)
}

func (*world) BlockSchema(context.Context, *Block) (*schema.Schema, hcl.Diagnostics) {
	return fakeBlock, nil
}

func (w *world) Functions(_ context.Context, need ProviderNeed) (map[string]function.Function, hcl.Diagnostics) {
	return nil, w.FindProvider(need)
}

// noState is a state that has nothing.
type noState struct{ *world }

func (noState) Read(context.Context) hcl.Diagnostics                    { return nil }
func (noState) Instances(addrs.ModuleInstance, addrs.Resource) []Stored { return nil }
func (noState) NotApplied(addr string) hcl.Diagnostics {
	return diag.Errorf(nil, "Not applied", "The state has no %s.", addr)
}

// load gives a world whose Graph is nil if the files have errors.
func (tr trial) load() (*world, map[string]*hcl.File, hcl.Diagnostics) {
	w := &world{}
	cfg, diags := config.Read(tr.Dir, tr.Environ, tr.Vars)
	if diags.HasErrors() {
		return w, cfg.Sources, diags
	}
	req := Request{Exports: tr.Exports, Targets: tr.Targets, Outputs: tr.Outputs, Expires: tr.Expires}
	g, more := Load(cfg, req, Outside{Providers: w, State: noState{w}, Secrets: &w.secrets})
	w.Graph = g
	return w, g.Sources(), append(diags, more...)
}

// mustLoad is load for a trial that has no errors.
func (tr trial) mustLoad(t *testing.T) *world {
	t.Helper()
	w, _, diags := tr.load()
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	return w
}

// open checks, and gives every block that is needed its results.
func (w *world) open(ctx context.Context) (*Values, hcl.Diagnostics) {
	plan, _, diags := w.Check(ctx)
	if diags.HasErrors() {
		return nil, diags
	}
	v := plan.NewValues()
	for _, n := range plan.Nodes {
		diags = append(diags, v.Evaluate(ctx, n)...)
		if b, ok := n.(*Block); ok && !diags.HasErrors() {
			diags = append(diags, w.openBlock(ctx, v, b)...)
		}
		if diags.HasErrors() {
			return nil, diags
		}
	}
	return v, append(diags, v.CheckTargets()...)
}

func (w *world) openBlock(ctx context.Context, v *Values, b *Block) hcl.Diagnostics {
	in, diags := v.Instances(ctx, b)
	if diags.HasErrors() {
		return diags
	}
	results := make([]cty.Value, in.Len())
	for i := range results {
		inst, diags := in.Instance(ctx, i, &w.secrets)
		if diags.HasErrors() {
			return diags
		}
		configured, _ := v.Configuration(ctx, b.Provider)
		attrs := inst.Args.AsValueMap()
		attrs["output"], attrs["id"], attrs["secret"] = attrs["input"], cty.StringVal(inst.Addr.String()), configured.GetAttr("token")
		attrs["trail"] = attrs["id"]
		if input, _ := attrs["input"].Unmark(); input.Type() == cty.String && !input.IsNull() {
			attrs["trail"] = cty.StringVal(inst.Addr.String() + " " + input.AsString())
		}
		answer := cty.ObjectVal(attrs)
		if b.Ephemeral() {
			answer = answer.Mark(marks.Ephemeral)
		}
		result := inst.Result(answer)
		if diags := result.Postconditions(); diags.HasErrors() {
			return diags
		}
		results[i], w.opened = result.Trimmed(), append(w.opened, inst.Addr.String())
		if w.untrimmed || !b.Ephemeral() {
			results[i] = result.Value()
		}
	}
	v.Set(in, results)
	return nil
}

// values opens, and gives what was asked for.
func (w *world) values(ctx context.Context) ([]Value, hcl.Diagnostics) {
	v, diags := w.open(ctx)
	if diags.HasErrors() {
		return nil, diags
	}
	requested, more := v.Requested(ctx)
	return requested, append(diags, more...)
}

// run gives NAME=JSON for each value and then the diagnostics, and what was opened.
func (tr trial) run(t *testing.T) (text string, opened []string) {
	t.Helper()
	w, sources, diags := tr.load()
	if !diags.HasErrors() {
		requested, more := w.values(t.Context())
		text, diags, sources = shown(t, requested), append(diags, more...), w.Sources()
	}
	return text + printed(t, sources, diags), w.opened
}

func evaluated(t *testing.T, tr trial) string {
	t.Helper()
	text, _ := tr.run(t)
	return text
}

// printed is what HCL's own writer, which shows the values of variables, makes
// of diags.
func printed(t *testing.T, sources map[string]*hcl.File, diags hcl.Diagnostics) string {
	t.Helper()
	var out strings.Builder
	if err := hcl.NewDiagnosticTextWriter(&out, sources, 0, false).WriteDiagnostics(diags); err != nil {
		t.Fatal(err)
	}
	return out.String()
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

// wantEach asks req for each expression in turn, and looks for its text.
func wantEach(t *testing.T, req trial, wants map[string]string) {
	t.Helper()
	for expr, want := range wants {
		req.Exports = export(expr)
		if got := evaluated(t, req); !strings.Contains(got, want) {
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

package config

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// VarArg is one -var or -var-file argument.
type VarArg struct {
	Text string // NAME=VALUE, or a path
	File bool
}

// Inputs holds the value that takes precedence for each variable. The files and
// arguments that they came from hold secrets, and are never among the Sources.
type Inputs map[string]input

type input struct {
	expr   hcl.Expression // if it is from a file
	text   string         // if it is from -var or the environment
	origin string
	rival  *input // from TF_CLI_ARGS_plan, if this is from TF_CLI_ARGS_apply
}

// readInputs gathers values for variables. Later ones replace earlier ones:
// TF_VAR_ in environ, dir's terraform.tfvars and terraform.tfvars.json, its
// .auto.tfvars files by name, the TF_CLI_ARGS variables, and args.
func (t *Tree) readInputs(dir string, environ []string, args []VarArg) hcl.Diagnostics {
	for _, entry := range environ {
		key, text, _ := strings.Cut(entry, "=")
		if name, ok := strings.CutPrefix(key, "TF_VAR_"); ok {
			t.Inputs[name] = input{text: text, origin: key}
		}
	}
	var diags hcl.Diagnostics
	for _, path := range automaticFiles(dir) {
		diags = append(diags, t.readVarFile(t.Inputs, path)...)
	}
	diags = append(diags, t.readCLIArgs(dir, environ)...)
	diags = append(diags, t.readVarArgs(t.Inputs, dir, args, "")...)
	for name, given := range t.Inputs {
		if v := t.Variables[name]; v != nil && v.literal {
			t.Changes.Note(given.origin, given.text)
		} else if v != nil {
			t.Changes.NoteSource(given.origin, given.text)
		}
	}
	return diags
}

// readVarArgs adds what args give to inputs. where ends the origin of a -var.
func (t *Tree) readVarArgs(inputs Inputs, dir string, args []VarArg, where string) (diags hcl.Diagnostics) {
	for _, arg := range args {
		if arg.File {
			diags = append(diags, t.readVarFile(inputs, varFilePath(dir, arg.Text))...)
			continue
		}
		switch name, text, ok := strings.Cut(arg.Text, "="); {
		case !ok || !hclsyntax.ValidIdentifier(name): // what was typed may be the value
			diags = append(diags, diag.Errorf(nil, "Invalid -var argument", "Write -var NAME=VALUE, with no space around the equals sign.")...)
		case t.Variables[name] == nil:
			diags = append(diags, diag.Errorf(nil, "Value for undeclared variable", "-var sets %q, which no variable block declares.%s", name, t.suggestVariable(name))...)
		default:
			inputs[name] = input{text: text, origin: "-var " + name + where}
		}
	}
	return diags
}

func automaticFiles(dir string) []string {
	var plain, auto []string
	entries, _ := os.ReadDir(dir) // loading the module has reported a failure
	for _, entry := range entries {
		switch name := strings.TrimSuffix(entry.Name(), ".json"); {
		case entry.IsDir():
		case name == "terraform.tfvars":
			plain = append(plain, filepath.Join(dir, entry.Name()))
		case strings.HasSuffix(name, ".auto.tfvars") && !strings.HasPrefix(name, "._"): // macOS keeps metadata in ._NAME
			auto = append(auto, filepath.Join(dir, entry.Name()))
		}
	}
	return append(plain, auto...)
}

// varFilePath looks in dir, as Terraform does, and then in the working directory.
func varFilePath(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	inDir := filepath.Join(dir, path)
	if slices.Contains(strings.Split(filepath.ToSlash(path), "/"), "..") {
		inDir = dir + string(filepath.Separator) + path // Join would step back over a symbolic link
	}
	if _, err := os.Stat(inDir); errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return inDir
}

func (t *Tree) readVarFile(inputs Inputs, path string) hcl.Diagnostics {
	if t.Sources[path] != nil {
		return diag.Errorf(nil, "Invalid -var-file argument", "%s is a configuration file, not a file of values.", path)
	}
	src, diags := syntax.Read(path)
	if diags.HasErrors() {
		return diags
	}
	t.Changes.NoteSource("the file "+path, string(src))
	var file *hcl.File
	if strings.HasSuffix(path, ".json") || bytes.HasPrefix(bytes.TrimSpace(src), []byte("{")) {
		file, diags = syntax.ParseJSON(src, path, false)
	} else {
		file, diags = syntax.ParseNative(src, path)
	}
	var attrs hcl.Attributes
	if !diags.HasErrors() {
		attrs, diags = file.Body.JustAttributes()
	}
	diags = withoutQuotes(diags) // the text at fault may belong to a secret variable
	for _, attr := range inSourceOrder(attrs) {
		switch {
		case t.Variables[attr.Name] != nil:
			inputs[attr.Name] = input{expr: attr.Expr, origin: path}
		case len(diags) <= diag.MaxPlaces: // no more are shown, and each suggestion reads every name
			diags = append(diags, diag.Warningf(&attr.NameRange, "Value for undeclared variable",
				"No variable block declares %q, so its value is ignored.%s", attr.Name, t.suggestVariable(attr.Name))...)
		}
	}
	return diags
}

func withoutQuotes(diags hcl.Diagnostics) hcl.Diagnostics {
	for _, d := range diags {
		d.Summary, d.Detail = redact.Quoted(d.Summary), redact.Quoted(d.Detail)
	}
	return diags
}

func (t *Tree) suggestVariable(name string) string {
	return diag.DidYouMean(name, slices.Collect(maps.Keys(t.Variables)))
}

// Given reports whether a value was given for v.
func (in Inputs) Given(v *Variable) bool {
	_, ok := in[v.Name]
	return ok
}

// Value gives a variable's value, of its type and unmarked, or cty.NilVal if it
// has none.
func (in Inputs) Value(v *Variable) (cty.Value, hcl.Diagnostics) {
	given, ok := in[v.Name]
	if !ok {
		return v.Default, nil
	}
	val, diags := given.converted(v)
	if given.rival == nil || diags.HasErrors() {
		return val, diags
	}
	if other, diags := given.rival.converted(v); diags.HasErrors() || !other.RawEquals(val) {
		return cty.NilVal, diag.Errorf(&v.Range, "Conflicting values for variable",
			"TF_CLI_ARGS_plan and TF_CLI_ARGS_apply give var.%s different values. Choose one with -var or -var-file.", v.Name)
	}
	return val, nil
}

// CheckHosted refuses a root variable that was given no value, if a hosted
// workspace may give it one. Its default could then be another environment's value.
func (t *Tree) CheckHosted(v *Variable) hcl.Diagnostics {
	hosted := t.Parent == nil && t.Backend != nil && (t.Backend.Type == "cloud" || t.Backend.Type == "remote")
	if !hosted || t.Inputs.Given(v) || strings.HasSuffix(v.Range.Filename, ownSuffix) {
		return nil
	}
	return diag.Errorf(&v.Range, "Variable may be set in the workspace",
		"The %s block at %s:%d names a hosted workspace, which may give var.%s a value that tflease cannot see. Set it with -var %[4]s=VALUE, in a .tfvars file, or as TF_VAR_%[4]s.",
		t.Backend.Type, t.Backend.Range.Filename, t.Backend.Range.Start.Line, v.Name)
}

func (in input) converted(v *Variable) (cty.Value, hcl.Diagnostics) {
	at := v.Range
	if in.expr != nil {
		at = in.expr.Range()
	}
	val, diags := in.value(v)
	if diags.HasErrors() {
		return cty.NilVal, diags
	}
	val, err := v.Convert(val)
	if err != nil {
		return cty.NilVal, diag.Errorf(&at, "Invalid value for variable", "The value from %s does not suit var.%s: %s.", in.origin, v.Name, err)
	}
	return val, nil
}

func (in input) value(v *Variable) (cty.Value, hcl.Diagnostics) {
	switch {
	case in.expr != nil:
		return v.evaluate(in.expr)
	case !utf8.ValidString(in.text):
		return cty.NilVal, diag.Errorf(&v.Range, "Invalid value for variable", "The value from %s is not valid UTF-8.", in.origin)
	case v.literal:
		return cty.StringVal(in.text), nil
	}
	var val cty.Value
	expr, diags := syntax.ParseExpression([]byte(in.text), in.origin)
	if !diags.HasErrors() {
		val, diags = v.evaluate(expr)
	}
	if !diags.HasErrors() {
		return val, nil
	}
	if v.Secret() {
		diags = withoutQuotes(diags)
	}
	return cty.NilVal, diag.Errorf(&v.Range, "Invalid value for variable",
		"The type of var.%s calls for an HCL expression, such as [\"a\"] or {k = \"v\"}, and the value from %s is not a valid one. %s: %s",
		v.Name, in.origin, diags[0].Summary, diags[0].Detail)
}

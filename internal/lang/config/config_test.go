package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

type files map[string]string

func (f files) write(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range f {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func text(diags hcl.Diagnostics) string {
	var all []string
	for _, d := range diags {
		all = append(all, d.Error())
	}
	return strings.Join(all, "\n")
}

// valueOf gives var.v as JSON, or else the diagnostics.
func valueOf(t *testing.T, f files, environ []string, args ...VarArg) string {
	t.Helper()
	dir := f.write(t)
	cfg, diags := Read(dir, environ, args)
	if len(diags) > 0 {
		return text(diags)
	}
	val, diags := cfg.Inputs.Value(cfg.Variables["v"])
	if len(diags) > 0 {
		return text(diags)
	}
	encoded, err := ctyjson.SimpleJSONValue{Value: val}.MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func TestPrecedence(t *testing.T) {
	f := files{"main.tf": `variable "v" { default = "default" }`, "given": `v = "file"`}
	var environ []string
	var args []VarArg
	for _, step := range []struct {
		want string
		add  func()
	}{
		{"default", func() {}},
		{"env", func() { environ = []string{"TF_VAR_v=env", "TF_VAR_undeclared=1"} }},
		{"tfvars", func() { f["terraform.tfvars"] = `v = "tfvars"` }},
		{"json", func() { f["terraform.tfvars.json"] = `{"v": "json"}` }},
		{"a", func() { f["a.auto.tfvars"] = `v = "a"` }},
		{"b", func() { f["b.auto.tfvars.json"] = `{"v": "b"}` }},
		{"c", func() { f["c.auto.tfvars"] = `v = "c"` }},
		{"x=y", func() { args = append(args, VarArg{Text: "v=x=y"}) }},
		{"file", func() { args = append(args, VarArg{Text: "given", File: true}) }},
		{"", func() { args = append(args, VarArg{Text: "v="}) }},
	} {
		step.add()
		if got := valueOf(t, f, environ, args...); got != `"`+step.want+`"` {
			t.Errorf("got %s, want %q", got, step.want)
		}
	}
}

func TestVariableText(t *testing.T) {
	for _, tt := range []struct{ body, given, want string }{
		{``, `["a"]`, `"[\"a\"]"`},
		{`type = any`, `["a"]`, `["a"]`},
		{`type = number`, `12`, `12`},
		{`type = number`, `twelve`, `The value from -var v does not suit var.v: a number is required`},
		{`type = number`, `1e99999999`, `holds a number beyond`},
		{`type = list`, `[1]`, `[1]`},
		{`type = list(string)`, `a,b`, `calls for an HCL expression`},
		{`type = list(string)`, strings.Repeat("[", 100_000), `Nesting too deep`},
		{`type = object({a = optional(number, 3), b = optional(string)})`, `{}`, `{"a":3,"b":null}`},
		{`type = map(object({n = number}))`, `{k = {n = "x"}}`, `element "k": attribute "n": a number is required`},
		{"type = list(number)\ndefault = [1]\nnullable = false", `null`, `[1]`},
		{"type = list(number)\ndefault = [1]", `null`, `null`},
		{"type = list(number)\nnullable = false", `null`, `nullable = false`},
		{``, "caf\xe9", `not valid UTF-8`},
	} {
		got := valueOf(t, files{"main.tf": "variable \"v\" {\n" + tt.body + "\n}"}, nil, VarArg{Text: "v=" + tt.given})
		if !strings.Contains(got, tt.want) {
			t.Errorf("%s with %.30s: got %s, want %s", tt.body, tt.given, got, tt.want)
		}
	}
}

func TestSecretInputsAreNotQuoted(t *testing.T) {
	const block = "variable \"v\" {\nsensitive = true\ntype = map(number)\n}"
	for _, given := range []string{`{hunter2 = "x"}`, `hunter2`, `{for k in [1, 2] : "hunter2" => k}`, `"%{hunter2}"`, `{}.hunter2`, `hunter2()`} {
		for _, got := range []string{
			valueOf(t, files{"main.tf": block}, nil, VarArg{Text: "v=" + given}),
			valueOf(t, files{"main.tf": block, "terraform.tfvars": "v = " + given}, nil),
		} {
			if strings.Contains(got, "hunter2") || !strings.Contains(got, ";") {
				t.Errorf("%s gives %s", given, got)
			}
		}
	}
	if got := valueOf(t, files{"main.tf": block}, nil, VarArg{Text: "hunter2"}); strings.Contains(got, "hunter2") {
		t.Errorf("a value without a name gives %s", got)
	}
}

func TestSecretDefaultsAreBlanked(t *testing.T) {
	dir := files{"main.tf": `variable "v" { default = "hunter2" }`, "override.tf": `variable "v" { sensitive = true }`}.write(t)
	cfg, _ := Read(dir, nil, nil)
	if got := string(cfg.Sources[filepath.Join(dir, "main.tf")].Bytes); got != `variable "v" { default = ********* }` {
		t.Errorf("the source is %s", got)
	}
	if got := cfg.Variables["v"].Default.AsString(); got != "hunter2" {
		t.Errorf("the default is %s", got)
	}
}

func TestFilesAndOverrides(t *testing.T) {
	declare := func(value string) string { return `variable "v" { default = "` + value + `" }` }
	for name, tt := range map[string]struct {
		files files
		want  string
	}{
		"tofu hides tf":       {files{"a.tf": declare("tf"), "a.tofu": declare("tofu")}, `"tofu"`},
		"tofu JSON hides tf":  {files{"a.tf.json": "?", "a.tofu.json": `{"variable": {"v": {"default": 1, "type": "string"}}}`}, `"1"`},
		"editors' leftovers":  {files{"a.tf": declare("a"), ".a.tf": "?", "a.tf~": "?", "#a.tf#": "?", "a.json": "?"}, `"a"`},
		"overrides come last": {files{"z.tf": declare("z"), "a_override.tf": declare("a"), "override.tf": declare("o")}, `"o"`},
		"a type overridden":   {files{"a.tf": declare("1"), "override.tf.json": `{"variable": {"v": {"type": "number"}}}`}, `1`},
		"other blocks":        {files{"a.tf": declare("a") + "\nmoved {}\nimport {}\nremoved {}\ncheck \"c\" {}\naction \"a\" \"b\" {}\nterraform {\nbackend \"s3\" {}\n}"}, `"a"`},
		"tflease's own file":  {files{"a.tflease.hcl": declare("a"), "b.hcl": "?", ".c.tflease.hcl": "?"}, `"a"`},
		"its own override":    {files{"a.tf": declare("a"), "a_override.tflease.hcl": declare("o")}, `"o"`},
		"no files":            {files{}, "No configuration files"},
		"duplicate":           {files{"a.tf": declare("a"), "b.tf": declare("b")}, "variable.v is already declared at"},
		"no base":             {files{"a.tf": "", "override.tf": declare("a")}, "Nothing to override"},
		"mistyped block":      {files{"a.tf": `ephemral "a" "b" {}`}, `Did you mean "ephemeral"?`},
		"mistyped JSON block": {files{"a.tf.json": `{"varriable": {}}`}, `Did you mean "variable"?`},
		"values in a tf file": {files{"a.tf": `v = 1`}, "belong in a .tfvars file"},
		"undeclared value":    {files{"a.tf": `variable "region" {}`, "terraform.tfvars": "regoin = 1"}, `Did you mean "region"?`},
		"deep type in JSON":   {files{"a.tf.json": `{"variable": {"v": {"type": "` + strings.Repeat("list(", 1000) + `"}}}`}, "Nesting too deep"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := valueOf(t, tt.files, nil); got != tt.want && (len(tt.want) < 8 || !strings.Contains(got, tt.want)) {
				t.Errorf("got %s, want %s", got, tt.want)
			}
		})
	}
}

func TestCLIArgs(t *testing.T) {
	t.Parallel()
	f := files{"main.tf": `variable "v" { default = "default" }`, "a.auto.tfvars": `v = "auto"`, "p.tfvars": `v = "p"`}
	for _, tt := range []struct{ plan, apply, common, want string }{
		{"-lock=false -var-file p.tfvars", "-auto-approve", "", `"p"`},
		{"-var-file=p.tfvars", "--var v=p", "", `"p"`},
		{"", `-var 'v=a b'`, "", `"a b"`},
		{"", "", `"-var=v=a"\ 'b\'"\""`, `"a b\\\""`},
		{"-var v=p", "-var v=a", "-var v=", `""`},
		{"-var v=hunter2", "-var v=a", "", "give var.v different values"},
		{"", "", "-state-out=x -parallelism 3 -backend-config=-var=v=x", `"auto"`},
		{"-var-file=absent", "", "", "The flag is in TF_CLI_ARGS_plan"},
		{"", "", `-var "v=hunter2`, "a quote is not closed"},
		{"", "", `-var v=hunter2;b`, "a ; must be in quotes"},
		{"", "", `-var`, "-var has no value"},
	} {
		got := valueOf(t, f, []string{"TF_CLI_ARGS_plan=" + tt.plan, "TF_CLI_ARGS_apply=" + tt.apply, "TF_CLI_ARGS=" + tt.common})
		if !strings.Contains(got, tt.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%+v gives %s", tt, got)
		}
	}
	if got := valueOf(t, f, []string{"TF_CLI_ARGS_plan=-var v=p", "TF_CLI_ARGS_apply=-var v=a"}, VarArg{Text: "v=own"}); got != `"own"` {
		t.Errorf("with a flag of our own: %s", got)
	}
}

func TestHostedVariables(t *testing.T) {
	t.Parallel()
	for block, hosted := range map[string]bool{"cloud {}": true, `backend "remote" {}`: true, `backend "s3" {}`: false} {
		dir := files{
			"main.tf":       "terraform {\n" + block + "\n}\n" + `variable "given" {}` + "\n" + `variable "unset" { default = 1 }`,
			"a.tflease.hcl": `variable "own" { default = 1 }`,
		}.write(t)
		cfg, _ := Read(dir, []string{"TF_VAR_given=1"}, nil)
		for name, v := range cfg.Variables {
			if diags := cfg.CheckHosted(v); diags.HasErrors() != (hosted && name == "unset") {
				t.Errorf("with %s, var.%s gives %v", block, name, diags)
			}
		}
	}
}

package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tflease/tflease/addrs"
)

// mustRead reads a root that has no problem of its own.
func mustRead(t *testing.T, f files, environ ...string) *Tree {
	t.Helper()
	tree, diags := Read(f.write(t), environ, nil)
	if len(diags) > 0 {
		t.Fatal(text(diags))
	}
	return tree
}

// faults gives those of all the modules.
func faults(tree *Tree) string {
	var all []string
	for t := range tree.All() {
		if len(t.Faults) > 0 {
			all = append(all, t.Path.String()+": "+text(t.Faults))
		}
	}
	return strings.Join(all, "\n")
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func call(name, source string, arguments ...string) string {
	return fmt.Sprintf("module %q {\nsource = %q\n%s\n}\n", name, source, strings.Join(arguments, "\n"))
}

func TestTree(t *testing.T) {
	t.Parallel()
	tree := mustRead(t, files{
		"main.tf":           call("b", "./m") + call("a", `.\m\`),
		"m/main.tf":         call("leaf", "../leaf"),
		"m/own.tflease.hcl": "only the root has such files",
		"leaf/README":       "A module may have no files.",
	})
	var got []string
	for t := range tree.All() {
		got = append(got, t.Path.String()+" in "+strings.TrimPrefix(t.PathForCommand(), tree.PathForCommand()))
	}
	if want := []string{" in ", "module.a in /m", "module.a.module.leaf in /leaf", "module.b in /m", "module.b.module.leaf in /leaf"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	wantText(t, faults(tree), "")
	if tree.Children["a"].Module != tree.Children["b"].Module {
		t.Error("a folder was read twice")
	}
}

func TestFaultsOfACallAreRemembered(t *testing.T) {
	t.Parallel()
	const aliased = "terraform {\nrequired_providers {\np = { configuration_aliases = [p.eu] }\n}\n}"
	const configured = `provider "p" { region = 1 }`
	for name, tt := range map[string]struct{ root, child, want string }{
		"absent":               {call("m", "./absent"), "", "Unreadable module directory"},
		"a file":               {call("m", "./m/main.tf"), "", "Cannot read the configuration directory"},
		"no dot":               {call("m", "m"), "", `starts with "./"`},
		"no source":            {`module "m" {}`, "", `needs the argument "source"`},
		"syntax":               {call("m", "./m"), "locals {", "Unclosed configuration block"},
		"twice":                {call("m", "./m") + call("m", "./m"), "", "module.m is already declared"},
		"local version":        {call("m", "./m", `version = "1"`), "", "is a local one"},
		"count and for_each":   {call("m", "./m", "count = 1", "for_each = {}"), "", "both count and for_each"},
		"a block":              {call("m", "./m", "tags {}"), "", `takes no "tags" block`},
		"unknown input":        {call("m", "./m", "regoin = 1"), `variable "region" { default = 1 }`, `Did you mean "region"?`},
		"missing input":        {call("m", "./m"), `variable "region" {}`, `needs the argument "region"`},
		"escaped input":        {call("m", "./m", "_ { count = 1 }"), `variable "count" {}`, ""},
		"alias passed":         {call("m", "./m", `providers = { "p.eu" = "p" }`), aliased, ""},
		"alias missing":        {call("m", "./m"), aliased, "lists p.eu in configuration_aliases"},
		"passed twice":         {call("m", "./m", "providers = { p = p, p = p.eu }"), "", "already declared"},
		"another source":       {call("m", "./m", "providers = { p = q }"), "", "Provider type mismatch"},
		"passed over a block":  {call("m", "./m", "providers = { p = p }"), configured, "Cannot override"},
		"own block":            {call("m", "./m"), configured, ""},
		"own block, repeated":  {call("o", "./outer", "depends_on = [a.b]"), configured, "module.o.module.m configures a provider itself"},
		"empty block repeated": {call("m", "./m", "count = 2"), `provider "p" {}`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantText(t, faults(mustRead(t, files{"main.tf": tt.root, "m/main.tf": tt.child, "outer/main.tf": call("m", "../m")})), tt.want)
		})
	}
}

func TestSourceFromVariables(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]string{
		`./${lower(local.name)}`:    "",
		`./${terraform.workspace}`:  "",
		`./${var.unset}`:            "var.unset has no default",
		`./${var.secret}`:           "neither sensitive nor ephemeral",
		`./${{}[var.secret]}`:       "Invalid index",
		`./${tonumber(var.secret)}`: "reason is not shown",
		`./${local.loop}`:           "local.loop depends on itself",
		`./${data.a.b.c}`:           "Value not available yet",
	} {
		got := faults(mustRead(t, files{
			"main.tf": call("outer", "./outer", "name = var.name", "secret = \"hunter2\"", "unset = var.unset") + "variable \"name\" {}\nvariable \"unset\" {}",
			"outer/main.tf": "module \"m\" {\nsource = \"" + source + "\"\n}\nvariable \"name\" {}\nvariable \"unset\" {}\nvariable \"secret\" { sensitive = true }\n" +
				"locals {\nname = var.name\nloop = local.loop\n}",
			"outer/prod/main.tf": "",
		}, "TF_VAR_name=PROD", "TF_WORKSPACE=prod"))
		wantText(t, got, want)
		if strings.Contains(got, "hunter2") {
			t.Errorf("%s gives %s", source, got)
		}
	}
}

func TestTreeLimits(t *testing.T) {
	t.Parallel()
	// chain gives a root with the modules 1 to n, each of which calls the next.
	chain := func(n int, names ...string) files {
		f := files{"main.tf": call("m", "./1") + call("a", "./plain"), "plain/main.tf": "", fmt.Sprint(n, "/main.tf"): ""}
		for i := 1; i < n; i++ {
			for _, name := range names {
				f[fmt.Sprint(i, "/main.tf")] += call(name, fmt.Sprint("../", i+1))
			}
		}
		return f
	}
	calling := func(source string) files {
		f := chain(2, "x")
		f["2/main.tf"] = call("again", source, "count = 0")
		return f
	}
	for name, tt := range map[string]struct {
		files files
		want  string
	}{
		"64 deep":        {chain(64, "x"), ""},
		"65 deep":        {chain(65, "x"), "at most 64 levels"},
		"doubling":       {chain(60, "x", "y"), "at most 200 module calls"},
		"calls itself":   {calling("./"), "module.m.module.x.module.again leads back to the folder 2"},
		"calls the root": {calling("../"), "leads back to the folder ."},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			limits := defaultTreeLimits()
			limits.calls = 200
			tree, diags := read(tt.files.write(t), nil, nil, limits)
			wantText(t, text(diags)+text(tree.Children["a"].Faults), "")
			wantText(t, text(tree.Children["m"].Faults), tt.want)
			if tree.Children["m"].PastLimit != (tt.want != "") {
				t.Errorf("PastLimit is %v", tree.Children["m"].PastLimit)
			}
		})
	}
}

func TestManagedResourcesCauseNoError(t *testing.T) {
	t.Parallel()
	tree := mustRead(t, files{"main.tf": `
resource "aws_thing" "odd" {
  provider   = other.by_region[each.key]
  for_each   = var.regions
  depends_on = "anything"
  lifecycle {
    ignore_changes = all
    precondition {}
  }
  lifecycle "labelled" {}
  _ {}
  provisioner "local-exec" {}
}
resource "aws_thing" "twice" {}
resource "aws_thing" "twice" {}
resource "aws_thing" "not a name" {}
`, "override.tf": `resource "aws_thing" "orphan" {}`})
	managed := func(name string) *Resource { return tree.Resources[addrs.Resource{Type: "aws_thing", Name: name}] }
	if r := managed("odd"); r.ProviderRef.Name != "other" || r.ForEach == nil || len(r.Faults) > 0 {
		t.Errorf("got %+v", r)
	}
	wantText(t, text(managed("twice").Faults), "already declared")
	wantText(t, text(managed("orphan").Faults), "Nothing to override")
}

func TestOverrideKeepsConditions(t *testing.T) {
	t.Parallel()
	block := func(body string) string { return "ephemeral \"a_b\" \"c\" {\n" + body + "\n}" }
	condition := func(kind string) string { return kind + " {\ncondition = true\nerror_message = \"\"\n}\n" }
	tree := mustRead(t, files{
		"main.tf":       block("provider = \"a.eu\"\ndepends_on = [\"data.d.e[0]\"]\nlifecycle {\n" + condition("precondition") + condition("postcondition") + "}"),
		"a_override.tf": block("lifecycle {\nenabled = true\n" + condition("precondition") + "}"),
		"b_override.tf": block("lifecycle {}"),
	})
	r := tree.Resources[addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: "a_b", Name: "c"}]
	if len(r.Preconditions) != 2 || len(r.Postconditions) != 1 || r.Enabled == nil || len(r.Faults) > 0 {
		t.Errorf("got %+v", r)
	}
	if r.ProviderRef.String() != "a.eu" || len(r.DependsOn) != 1 || len(r.DependsOn[0]) != 4 {
		t.Errorf("the quoted references are %v and %v", r.ProviderRef, r.DependsOn)
	}
}

func TestStateSettings(t *testing.T) {
	t.Parallel()
	tree := mustRead(t, files{
		"main.tf":     "terraform {\nbackend \"s3\" {\nassume_role {}\n}\nencryption {\nstate {}\n}\n}",
		"override.tf": "terraform {\nbackend \"local\" { path = \"x\" }\nbackend {}\n}",
	})
	if b := tree.Backend; b.Type != "local" || b.Arguments["path"] == nil || tree.Encryption.Text != "\nstate {}\n" {
		t.Errorf("got %+v and %+v", b, tree.Encryption)
	}
	tree = mustRead(t, files{"main.tf.json": `{"terraform": {"cloud": {}, "encryption": {"state": {}}}}`})
	if tree.Backend.Type != "cloud" || tree.Encryption.Text != `{"state": {}}` {
		t.Errorf("got %+v and %+v", tree.Backend, tree.Encryption)
	}
}

// What init recorded was made from Terraform's paths, which are relative in any working directory.
func TestConstantsHaveRelativePaths(t *testing.T) {
	t.Parallel()
	tree := mustRead(t, files{
		"main.tf":   call("m", "${path.module}/m") + "terraform {\nbackend \"local\" { path = \"${path.root}/s\" }\n}",
		"m/main.tf": `output "o" { value = 1 }`,
	})
	wantText(t, faults(tree), "")
	if got, diags := tree.Constant(tree.Backend.Arguments["path"].Expr); diags.HasErrors() || got.AsString() != "./s" {
		t.Errorf("the backend's path is %#v: %v", got, diags)
	}
	if got, _ := tree.ConstantElsewhere(tree.Backend.Arguments["path"].Expr); got.AsString() != filepath.ToSlash(tree.Folder)+"/s" {
		t.Errorf("for a program elsewhere it is %#v", got)
	}
}

func TestLinkedFolder(t *testing.T) {
	top, err := filepath.EvalSymlinks(files{
		"real/root/main.tf": call("m", "../m") + `variable "v" {}`, "real/m/main.tf": `output "o" { value = 1 }`, "real/v.tfvars": "v = 1",
		"m/main.tf": "beside the link", "v.tfvars": "beside the link",
	}.write(t))
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(filepath.Join("real", "root"), filepath.Join(top, "link")); err != nil {
		t.Skip(err) // Windows wants a privilege
	}
	elsewhere := filepath.ToSlash(top) + "/real/m"
	for _, tt := range []struct{ cwd, dir, pathModule string }{
		{"link", "", "../m"}, {"link", "../root", "../m"}, {".", "link", elsewhere}, {".", "link/../root", elsewhere},
	} {
		t.Chdir(filepath.Join(top, tt.cwd))
		tree, diags := Read(tt.dir, nil, []VarArg{{Text: "../v.tfvars", File: true}})
		wantText(t, text(diags)+faults(tree), "")
		if m := tree.Children["m"]; tree.Folder != filepath.Join(top, "real", "root") || m.PathForCommand() != tt.pathModule || m.Outputs["o"] == nil {
			t.Errorf("%q from %s: the root is in %s and the module in %s", tt.dir, tt.cwd, tree.Folder, m.PathForCommand())
		}
	}
}

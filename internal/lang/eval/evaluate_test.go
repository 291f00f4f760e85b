package eval

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/leaf/marks"
)

func TestReferences(t *testing.T) {
	t.Parallel()
	dir := folder(t, `
		variable "region" { default = "eu" }
		variable "unset" {}
		variable "low" { default = 5 }
		variable "high" {
		  default = 3
		  validation {
		    condition     = var.high > var.low
		    error_message = "${var.high} is too low."
		  }
		}
		locals {
		  größe = upper(var.region)
		  a     = local.b
		  b     = [local.a]
		  id    = aws_instance.web.id
		  url   = "https://${local.id}"
		  vpc   = module.net.vpc
		}
		resource "aws_instance" "web" {}
		module "net" {}
		provider "fake" { alias = "east" }
		ephemeral "fake_lease" "db" {}
		ephemeral "fake_lease" "alias" { provider = fake.eats }
		ephemeral "fake_lease" "each" { name = each.key }
		ephemeral "fake_lease" "self" { name = self.id }
		ephemeral "absent_lease" "after" { depends_on = [aws_instance.web] }
		ephemeral "fake_lease" "both" {
		  count    = 1
		  for_each = {}
		}
		provider "loop" { token = ephemeral.loop_token.t.value }
		ephemeral "loop_token" "t" {}
	`)
	for expr, want := range map[string]string{
		`local.größe`:                  `X="EU"`,
		`terraform.workspace`:          `X="default"`,
		`path.module`:                  `X="` + filepath.ToSlash(dir),
		`(1 / 0) % 2`:                  "not defined for these operands",
		`var.unset`:                    "No value for required variable",
		`var.high`:                     "3 is too low.",
		`var.regoin`:                   `Did you mean "var.region"?`,
		`vars.region`:                  `Did you mean "var.region"?`,
		`local.region`:                 `Did you mean "var.region"?`,
		`region`:                       `Did you mean "var.region"?`,
		`fake_lease.db.id`:             `Did you mean "ephemeral.fake_lease.db"?`,
		`data.fake_lease.db.id`:        `Did you mean "ephemeral.fake_lease.db"?`,
		`ephemeral.db.id`:              `Did you mean "ephemeral.fake_lease.db"?`,
		`ephemeral.fake_lease.bd`:      `Did you mean "ephemeral.fake_lease.db"?`,
		`ephemral.fake_lease.db`:       `Did you mean "ephemeral"?`,
		`ephemeral.fake_lease`:         "has the form ephemeral.TYPE.NAME",
		`bar`:                          `-env 'X="text"'`,
		`db.internal`:                  `-env 'X="text"'`,
		`/a/b`:                         `-env 'X="text"'`,
		`hello`:                        "needs double quotes",
		`uper("a")`:                    `Did you mean "upper"?`,
		`path.modul`:                   "Use path.cwd or path.module or path.root.",
		`local.a`:                      "local.a -> local.b -> local.a",
		`local.url`:                    "-env X -> local.url -> local.id -> aws_instance.web",
		`local.vpc`:                    "-env X -> local.vpc -> module.net",
		`resource.aws_instance.web`:    "-env X -> aws_instance.web",
		`ephemeral.absent_lease.after`: "Provider not available", // and so no state was needed
		`ephemeral.fake_lease.alias`:   `Did you mean "fake.east"?`,
		`ephemeral.fake_lease.each`:    "a block that has for_each",
		`ephemeral.fake_lease.self`:    "only in a postcondition",
		`ephemeral.fake_lease.both`:    "both count and for_each",
		`ephemeral.loop_token.t`:       "ephemeral.loop_token.t -> provider.loop -> ephemeral.loop_token.t",
		strings.Repeat("(", 100_000):   "Nesting too deep",
	} {
		wantAll(t, evaluated(t, trial{Dir: dir, Exports: export(expr)}), want)
	}
	for target, want := range map[string]string{
		"var.region":              "Only an ephemeral or a data block",
		"path.root":               "Only an ephemeral or a data block",
		"1 + 1":                   "Invalid target",
		"aws_instance.web":        "Only an ephemeral or a data block",
		"ephemeral.fake_lease.bd": `Did you mean "ephemeral.fake_lease.db"?`,
	} {
		wantAll(t, evaluated(t, trial{Dir: dir, Targets: []string{target}}), want)
	}
}

func TestValuesThatGrow(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		step  string
		steps int
		want  string
	}{
		{`[PREV]`, 300, "more than 256 levels deep"},
		{`[` + strings.Repeat("PREV,", 1500) + `]`, 3, "more than 1000000 elements"},
		{`PREV`, maxChain, "Chain of references too long"},
	} {
		var src strings.Builder
		src.WriteString("locals {\nv0 = 1\n")
		for i := range tt.steps {
			fmt.Fprintf(&src, "v%d = %s\n", i+1, strings.ReplaceAll(tt.step, "PREV", fmt.Sprint("local.v", i)))
		}
		dir := folder(t, src.String()+"}")
		wantAll(t, evaluated(t, trial{Dir: dir, Exports: export(fmt.Sprint("local.v", tt.steps))}), tt.want)
	}
}

// Most of these change the secret first, so that a search for it cannot be
// what hides it.
func TestErrorsDoNotShowSecrets(t *testing.T) {
	t.Parallel()
	environ := []string{"TF_VAR_s=hunter2", "TF_VAR_e=hunter2", "TF_VAR_checked=hunter2"}
	dir := folder(t, `
		variable "s" { sensitive = true }
		variable "e" { ephemeral = true }
		variable "checked" {
		  sensitive = true
		  validation {
		    condition     = length(var.checked) > 20
		    error_message = "${upper(var.checked)} is short."
		  }
		}
		locals {
		  list  = split(",", upper(var.s))
		  keyed = { (upper(var.e)) = [] }
		}
	`)
	for expr, want := range map[string]string{
		`tonumber(upper(var.s))`:                                      `"tonumber" failed`,
		`file(upper(var.e))`:                                          `"file" failed`,
		`lookup({}, upper(var.s))`:                                    `"lookup" failed`,
		`[for x in local.list : parseint(x, 2)]`:                      `"parseint" failed`,
		`[for x in local.list : try(tonumber(x))]`:                    `"try" failed`,
		`[for x in sensitive([upper("hunte")]) : tonumber("${x}R2")]`: `"tonumber" failed`,
		`"%{ for x in local.list }${file(x)}%{ endfor }"`:             `"file" failed`,
		`{for x in concat(local.list, local.list) : x => 1}`:          "Duplicate object key",
		`[for x in local.list : {for i in [1, 2] : x => i}]`:          "Duplicate object key",
		`true ? local.keyed : {a = 1, b = {}}`:                        "Inconsistent conditional",
		`[for x in local.list : {a = 1}[x]]`:                          "Invalid index",
		`var.s + 1`:                                                   "a number is required",
		`var.s.name`:                                                  "Unsupported attribute",
		`join(",", local.keyed)`:                                      "Invalid function argument",
		`var.checked`:                                                 "error message is not shown",
	} {
		got := evaluated(t, trial{Dir: dir, Environ: environ, Exports: export(expr)})
		wantAll(t, got, want)
		if strings.Contains(strings.ToLower(got), "hunter2") {
			t.Errorf("%s shows the secret:\n%s", expr, got)
		}
	}

	// An error beside no secret keeps its reason.
	wantAll(t, evaluated(t, trial{Dir: dir, Exports: export(`tonumber("ten${""}")`)}), `"ten"`)

	// A secret key makes the object secret, in JSON syntax too.
	values, diags := trial{Environ: environ, Exports: export("local.a"), Dir: folder(t,
		`{"variable": {"s": {"sensitive": true}}, "locals": {"a": {"${var.s}": 1}}}`)}.mustLoad(t).values(t.Context())
	if len(diags) > 0 || !values[0].Value.HasMark(marks.Sensitive) {
		t.Errorf("got %#v and %v", values, diags)
	}
}

func TestOrdinaryOutputs(t *testing.T) {
	t.Parallel()
	for expr, refused := range map[string]bool{
		`ephemeral.a_b.c`:                                     true,
		`ephemeral.a_b.c[0].d["e"]`:                           true,
		`ephemeral.a_b.c[*].d`:                                true,
		`"${path.module}/${var.token}"`:                       true,
		`[for x in ephemeral.a_b.c : x.d]`:                    true,
		`jsonencode(local.mixed)`:                             true,
		`aws_instance.web.up ? var.token : ""`:                true,
		`try(local.mixed.secret, null)`:                       true,
		`-ephemeral.a_b.c.n`:                                  true,
		`ephemeral.a_b.c.n + 1`:                               true,
		`{(var.token) = 1}`:                                   true,
		`{a = [for x in ephemeral.a_b.c : x.d]}`:              true,
		`jsonencode([for x in ephemeral.a_b.c : x])`:          true,
		`[for x in var.list : [for y in x : var.token]]`:      true,
		`{for x in var.list : x => var.token}`:                true,
		`[!ephemeral.a_b.c.up]`:                               true,
		`[{(var.name) = var.token}]`:                          true,
		`"%{ for x in ephemeral.a_b.c }${x}%{ endfor }"`:      true,
		`"%{ for x in var.list }${x}${var.token}%{ endfor }"`: true,
		"<<E\n${var.token}\nE\n":                              true,
		`[for k, v in local.mixed : k]`:                       false,
		`[for k, v in local.mixed : v if k == var.name]`:      false,
		`{a = [for x in ephemeral.a_b.c : x], b = 1}.b`:       false,
		`local.mixed.plain`:                                   false,
		`ephemeralasnull(local.mixed)`:                        false,
		`[data.a_b.c.d, provider::x::y(1)]`:                   false,
	} {
		_, _, diags := trial{Dir: folder(t, `
			variable "token" { ephemeral = true }
			ephemeral "a_b" "c" {}
			locals { mixed = { secret = ephemeral.a_b.c.d, plain = aws_instance.web.id } }
			output "o" {
			  value = `+expr+`
			}`)}.load()
		if got := diags.HasErrors() && diags[0].Summary == "Ephemeral value in an ordinary output"; got != refused || len(diags) > 1 {
			t.Errorf("%s: refused = %t, want %t: %v", expr, got, refused, diags)
		}
	}
}

func TestOrdinaryOutputInJSON(t *testing.T) {
	t.Parallel()
	got := evaluated(t, trial{Dir: folder(t, `{"output": {"o": {"value": {"a": [1, null, "${[for x in ephemeral.a_b.c : x]}"]}}}}`)})
	wantAll(t, got, "Ephemeral value in an ordinary output")
}

func TestSyntaxErrorDoesNotShowSecretDefault(t *testing.T) {
	t.Parallel()
	const plain = "variable \"plain\" {\n  default = 1\n}\n"
	for _, src := range []string{
		plain + "variable \"a\" {\n  default = \"hunter2\n  sensitive = true\n}\n" + plain,
		"variable \"a\" {\n  ephemeral = true\n  default = [\n\"hunter2\" \"hunter2\"]\n}",
		`variable "a" { default = "hunter2", sensitive = true }`,
		`{"variable": {"a": {"default": "hunter2", "sensitive": true,}}}`,
	} {
		got := evaluated(t, trial{Dir: folder(t, src)})
		if wantAll(t, got, "Error", "*****"); strings.Contains(got, "hunter2") {
			t.Errorf("the default is shown:\n%s", got)
		}
	}
	got := evaluated(t, trial{Dir: folder(t, "variable \"a\" {\n  sensitive = true\n}\nvariable \"b\" {\n  default = 1 2\n}\n")})
	wantAll(t, got, "default = 1 2")
}

func TestCancelEndsEvaluation(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w := trial{Dir: folder(t, "locals {}"), Exports: export("endless()")}.mustLoad(t)
	w.globals.Functions["endless"] = function.New(&function.Spec{
		Type: function.StaticReturnType(cty.Bool),
		Impl: func([]cty.Value, cty.Type) (cty.Value, error) {
			cancel()
			<-t.Context().Done()
			return cty.True, nil
		},
	})
	if _, diags := w.values(ctx); len(diags) == 0 || diags[0].Summary != "Interrupted" {
		t.Errorf("Open gave %v", diags)
	}
}

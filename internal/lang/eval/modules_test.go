package eval

import (
	"fmt"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/leaf/marks"
)

// Each output but good fails, so a value shows that no other was evaluated.
func TestOnlyReachableOutputsAreEvaluated(t *testing.T) {
	t.Parallel()
	const needsAll = "tonumber"
	dir := folder(t, `
		module "one" { source = "./m" }
		module "list" {
		  source = "./m"
		  count  = 2
		  name   = "n${count.index}"
		}
		module "map" {
		  source   = "./m"
		  for_each = { a = "x", good = "y" }
		  name     = each.value
		}
		locals {
		  i = 1
		  k = "a"
		}
-- json.tf.json --
{"locals": {"json": ["${module.list[local.i].good}", {"k": "-${module.map[local.k].good}"}]}}
-- m/main.tf --
		variable "name" { default = "only" }
		output "good" { value = var.name }
		output "bad" { value = tonumber(var.name) }
	`)
	wantEach(t, trial{Dir: dir}, map[string]string{
		`module.one.good`:                                  `X="only"`,
		`module.one["good"]`:                               `X="only"`,
		`module.list[1].good`:                              `X="n1"`,
		`module.list.1.good`:                               `X="n1"`,
		`module.list[local.i].good`:                        `X="n1"`,
		`module.list[*].good`:                              `X=["n0","n1"]`,
		`module.list.*.good`:                               `X=["n0","n1"]`,
		`module.map.good.good`:                             `X="y"`,
		`"<${module.map[local.k].good}>"`:                  `X="\u003cx\u003e"`,
		`values(module.map)[*].good`:                       `X=["x","y"]`,
		`{for k, m in module.map : m.good => k}`:           `X={"x":"a","y":"good"}`,
		`[for m in values(module.map) : upper(m.good)]`:    `X=["X","Y"]`,
		`[length(module.list), keys(module.map)]`:          `X=[2,["a","good"]]`,
		`try(module.one.absent, module.one.good)`:          `X="only"`,
		`local.json`:                                       `X=["n1",{"k":"-x"}]`,
		`module.one.godo`:                                  `module.one has no output "godo". Did you mean "good"?`,
		`module.oen.good`:                                  `Did you mean "module.one"?`,
		`module.one`:                                       needsAll,
		`length(module.one)`:                               needsAll,
		`module.one[local.k]`:                              needsAll,
		`module.list[0]`:                                   needsAll,
		`module.list[*]`:                                   needsAll,
		`module.map[*].good`:                               needsAll, // here it is a key
		`[for m in module.list : m]`:                       needsAll,
		`[for m in module.list : m.good if length(m) > 1]`: needsAll,
		`[for o in module.one : o]`:                        needsAll,
		`[module.list[0].good, keys(module.list[1])]`:      needsAll,
	})
}

func TestModuleValues(t *testing.T) {
	t.Parallel()
	dir := folder(t, `
		module "a" {
		  source = "./pass"
		  first  = "from a"
		  second = module.b.first
		}
		module "b" {
		  source = "./pass"
		  first  = "${module.a.first}, from b"
		}
		module "loop" {
		  source = "./pass"
		  first  = module.loop.first
		}
		module "none" {
		  source = "./pass"
		  count  = 0
		  first  = [][0]
		}
		module "outer" {
		  source   = "./outer"
		  for_each = { x = 1, y = 0, z = 2 }
		  n        = each.value
		}
		module "nulls" {
		  source = "./typed"
		  keeps  = null
		  fills  = null
		}
		module "short" {
		  source = "./typed"
		  count  = 2
		  keeps  = substr("abc", 0, 3 - count.index)
		}
		module "mistyped" {
		  source = "./typed"
		  fills  = "many"
		}
		module "missing" { source = "./missing" }
		module "huge" {
		  source = "./outer"
		  count  = 2
		  n      = 50000
		}
-- pass/main.tf --
		variable "first" {}
		variable "second" { default = null }
		output "first" { value = var.first }
		output "second" { value = var.second }
		output "path" { value = [path.module, path.root] }
		output "id" { value = uuid() }
-- outer/main.tf --
		variable "n" {}
		module "inner" {
		  source = "../pass"
		  count  = var.n
		  first  = var.n * 10 + count.index
		}
		output "all" { value = module.inner[*].first }
		output "ids" { value = module.inner[*].id }
-- typed/main.tf --
		variable "keeps" {
		  default = "default"
		  validation {
		    condition     = try(length(var.keeps), 3) > 2
		    error_message = "${var.keeps} is short."
		  }
		}
		variable "fills" {
		  type     = number
		  default  = 7
		  nullable = false
		}
		output "both" {
		  type  = list(string)
		  value = [var.keeps, var.fills]
		}
	`)
	wantEach(t, trial{Dir: dir}, map[string]string{
		`module.a.second`:                            `X="from a, from b"`,
		`module.a.path`:                              `X=["pass","."]`,
		`module.none[*].first`:                       `X=[]`,
		`{for k, m in module.outer : k => m.all}`:    `X={"x":[10],"y":[],"z":[20,21]}`,
		`length(distinct(module.outer["z"].ids))`:    `X=2`,
		`module.nulls.both`:                          `X=[null,"7"]`,
		`module.short[0].both`:                       `X=["abc","7"]`,
		`module.short[*].both`:                       "ab is short.\n\nThis is in module.short[1].",
		`module.mistyped.both`:                       `does not suit the variable "fills" of module.mistyped`,
		`module.loop.first`:                          "module.loop depends on itself",
		`try(module.missing.anything, "a fallback")`: "-env X -> module.missing",
		`module.huge[*].all`:                         "Too many instances",
	})
}

func TestMarksAcrossModules(t *testing.T) {
	t.Parallel()
	dir := folder(t, `
		variable "token" {
		  default   = "hunter2"
		  ephemeral = true
		}
		module "fine" {
		  source    = "./m"
		  ephemeral = "constant"
		  plain     = "public"
		}
		module "wrong" {
		  source = "./m"
		  plain  = { deep = [var.token] }
		}
		module "counted" {
		  source   = "./m"
		  for_each = toset([module.fine.sensitive])
		}
-- m/main.tf --
		variable "ephemeral" {
		  default   = null
		  ephemeral = true
		}
		variable "plain" { default = null }
		output "plain" { value = var.plain }
		output "undeclared" { value = [var.ephemeral] }
		output "constant" {
		  value     = 1
		  ephemeral = true
		}
		output "sensitive" {
		  value     = var.plain
		  sensitive = true
		}
	`)
	wantEach(t, trial{Dir: dir}, map[string]string{
		`module.wrong.plain`:     `the variable "plain" of module.wrong does not have ephemeral = true`,
		`module.fine.undeclared`: "module.fine.output.undeclared holds an ephemeral value",
		`keys(module.counted)`:   "keys of for_each cannot come from an ephemeral or sensitive value",
	})
	for output, want := range map[string]cty.ValueMarks{
		"plain": nil, "constant": cty.NewValueMarks(marks.Ephemeral), "sensitive": cty.NewValueMarks(marks.Sensitive),
	} {
		values, diags := trial{Dir: dir, Exports: export("module.fine." + output)}.mustLoad(t).values(t.Context())
		if len(diags) > 0 {
			t.Fatal(diags)
		}
		if got := values[0].Value.Marks(); !got.Equal(want) {
			t.Errorf("%s has the marks %v, want %v", output, got, want)
		}
	}
}

func TestTargetsInModules(t *testing.T) {
	t.Parallel()
	dir := folder(t, `
		module "m" { source = "./m" }
		module "empty" { source = "./empty" }
		module "missing" { source = "./missing" }
-- m/main.tf --
		ephemeral "fake_lease" "db" {}
-- empty/main.tf --
	`)
	for target, want := range map[string]string{
		"module.m.ephemeral.fake_lease.bd":    `No block declares module.m.ephemeral.fake_lease.bd. Did you mean "ephemeral.fake_lease.db"?`,
		"module.m.ephemeral.fake_lease.db.id": "A target is the address of a block",
		"module.m[0][1]":                      "A target is the address of a block",
		"module":                              "A target is the address of a block",
		"module.n.ephemeral.fake_lease.db":    `No module block declares "n"`,
		"module.empty":                        "module.empty has no ephemeral block",
		"module.missing.ephemeral.a.b":        `module "missing"`,
		`module.m["a"]`:                       "No such instance",
	} {
		wantAll(t, evaluated(t, trial{Dir: dir, Targets: []string{target}}), want)
	}
	w := trial{Dir: dir}.mustLoad(t)
	if got := fmt.Sprint(EphemeralBlocks(w.root)); got != "[module.m.ephemeral.fake_lease.db]" {
		t.Errorf("the blocks are %s", got)
	}
}

func TestChoosingOutputs(t *testing.T) {
	t.Parallel()
	var src strings.Builder
	for _, name := range []string{"PGUSER", "PGHOST", "TOKEN"} {
		fmt.Fprintf(&src, "output %q {\nvalue = 1\nephemeral = true\n}\n", name)
	}
	dir := folder(t, src.String()+`output "PGPLAIN" { value = 1 }`)
	for globs, want := range map[string]string{
		"":          "PGHOST=1\nPGUSER=1\nTOKEN=1\n",
		"PG*":       "PGHOST=1\nPGUSER=1\n",
		"TOKEN *N":  "TOKEN=1\n",
		"PG* TOKNE": `Error: No such output`,
		"PGPLAIN":   "Error: No such output",
		"[":         "Error: Invalid -output argument",
	} {
		got := evaluated(t, trial{Dir: dir, Outputs: strings.Fields(globs)})
		if got != want && !strings.HasPrefix(got, want+"\n\n") {
			t.Errorf("%q gives\n%s", globs, got)
		}
	}
}

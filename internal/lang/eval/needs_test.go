package eval

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
)

func TestOnlyNeededInstancesOpen(t *testing.T) {
	t.Parallel()
	dir := folder(t, `
		variable "env" { default = "dev" }
		variable "hidden" {
		  default   = "dev"
		  sensitive = true
		}
		locals {
		  envs  = toset(["dev", "prod", "test"])
		  env   = lower("DEV")
		  one   = ephemeral.fake_lease.k[var.env].id
		  alias = ephemeral.fake_lease.k
		  mods  = module.m
		}
		ephemeral "fake_lease" "k" {
		  for_each = local.envs
		  name     = each.key
		}
		ephemeral "fake_lease" "n" { count = 3 }
		ephemeral "fake_lease" "keyed" {
		  for_each = local.envs
		  input    = ephemeral.fake_lease.k[each.key].id
		}
		ephemeral "fake_lease" "next" {
		  count = 2
		  input = ephemeral.fake_lease.n[count.index + 1].id
		}
		ephemeral "fake_lease" "chained" {
		  for_each = ephemeral.fake_lease.k
		  input    = each.value.id
		}
		ephemeral "fake_lease" "after" { depends_on = [ephemeral.fake_lease.k["dev"]] }
		ephemeral "fake_lease" "guarded" {
		  for_each = local.envs
		  input    = file("${each.key}.txt")
		}
		ephemeral "fake_lease" "iterated" {
		  dynamic "map" {
		    for_each = ["prod"]
		    iterator = each
		    labels   = ["a"]
		    content { a = ephemeral.fake_lease.k[each.value].id }
		  }
		}
		provider "fake" {
		  alias = "in"
		  token = ephemeral.fake_lease.k[local.env].id
		}
		ephemeral "fake_lease" "inside" { provider = fake.in }
		data "fake_echo" "envs" { input = { dev = 1, prod = 2 } }
		data "fake_echo" "env" { input = "dev" }
		ephemeral "fake_lease" "late" {
		  for_each = data.fake_echo.envs.output
		  input    = ephemeral.fake_lease.k[each.key].id
		}
		module "m" {
		  source   = "./m"
		  for_each = local.envs
		  env      = each.key
		  given    = ephemeral.fake_lease.k[each.key].id
		}
		module "late" {
		  source   = "./m"
		  for_each = data.fake_echo.envs.output
		  env      = var.env
		}
		ephemeral "fake_lease" "off" {
		  count = 0
		  input = ephemeral.fake_lease.k["prod"].id
		}
		module "off" {
		  source = "./m"
		  count  = 0
		  env    = "prod"
		  given  = ephemeral.fake_lease.k["prod"].id
		}
		ephemeral "fake_lease" "off_inside" {
		  count    = var.env == "prod" ? 1 : 0
		  provider = fake.in
		}
		module "passed" {
		  source    = "./deep"
		  count     = 0
		  providers = { fake = fake.in }
		}
		module "shadow" { source = "./shadow" }
-- json.tf.json --
{"locals": {"json": "${ephemeral.fake_lease.k[var.env].id}"}}
-- dev.txt --
-- m/main.tf --
		variable "env" {}
		variable "given" {
		  default   = null
		  ephemeral = true
		}
		ephemeral "fake_lease" "own" { for_each = toset(["dev", "prod", "test"]) }
		module "deep" {
		  source = "../deep"
		  count  = 2
		}
		output "own" {
		  value     = ephemeral.fake_lease.own[var.env].id
		  ephemeral = true
		}
		output "all" {
		  value     = ephemeral.fake_lease.own
		  ephemeral = true
		}
		output "given" {
		  value     = var.given
		  ephemeral = true
		}
-- deep/main.tf --
		ephemeral "fake_lease" "d" {}
		data "fake_echo" "e" { input = "read" }
-- shadow/main.tf --
		ephemeral "fake_lease" "d" {}
		output "ephemeral" { value = { fake_lease = { d = { id = "the output" } } } }
	`)
	const allOfK = `k["dev"] k["prod"] k["test"]`
	check := func(tr trial, asked, want string) {
		t.Helper()
		got, opened := tr.run(t)
		names := strings.NewReplacer("ephemeral.fake_lease.", "", "data.fake_echo.", "", "module.", "").Replace(strings.Join(opened, " "))
		if wanted, isError := strings.CutPrefix(want, "error: "); isError {
			wantAll(t, got, wanted)
		} else if names != want || strings.Contains(got, "Error") {
			t.Errorf("%s opens %s, want %s\n%s", asked, names, want, got)
		}
	}
	for expr, want := range map[string]string{
		`E.k["dev"].id`:                `k["dev"]`,
		`E.k.dev.id`:                   `k["dev"]`,
		`(E.k)["dev"].id`:              `k["dev"]`,
		`E.k[var.env].id`:              `k["dev"]`,
		`E.k[var.hidden].id`:           `k["dev"]`,
		`E.k[local.env]`:               `k["dev"]`,
		`E.k[keys({ dev = 1 })[0]].id`: `k["dev"]`,
		`local.one`:                    `k["dev"]`,
		`local.json`:                   `k["dev"]`,
		`local.alias["prod"].id`:       `k["prod"]`,
		`[E.n["1"].id, E.n[1 + 1].id]`: `n[1] n[2]`,
		`try(E.k["none"].id, "none")`:  ``,
		`E.keyed["prod"].id`:           `k["prod"] keyed["prod"]`,
		`E.next[1].id`:                 `n[2] next[1]`,
		`E.chained["test"].output`:     `k["test"] chained["test"]`,
		`E.inside.secret`:              `k["dev"] inside`,
		`E.guarded["dev"].id`:          `guarded["dev"]`,
		`E.late["prod"].id`:            `envs k["prod"] late["prod"]`,

		`[for e in ["dev", "test"] : E.k[e].id]`:                       `k["dev"] k["test"]`,
		`[for e in local.envs : E.k[e].id if e != "prod"]`:             `k["dev"] k["test"]`,
		`[for l in [["dev"], ["test"]] : [for e in l : E.k[e].id]]`:    `k["dev"] k["test"]`,
		`[for e in ["dev"] : [for e in ["prod"] : E.k[e].id]]`:         `k["prod"]`,
		`[for local in [{ env = "prod" }] : E.k[local.env].id]`:        `k["prod"]`,
		`[for e in ["dev", "prod"] : e if E.k[e].name == "dev"]`:       `k["dev"] k["prod"]`,
		`[for e, l in E.k : l.id]`:                                     allOfK,
		`E.n[*].id`:                                                    `n[0] n[1] n[2]`,
		`[E.off[*].id, module.off[*].given]`:                           ``,
		`try(E.inside.secret, E.keyed["none"].id)`:                     `k["dev"] inside`,
		`E.off_inside[*].id`:                                           ``,
		`module.passed[*].E.d.id`:                                      ``,
		`local.mods["dev"].own`:                                        `m["dev"].own["dev"] m["dev"].own["prod"] m["dev"].own["test"] k["dev"]`,
		`local.alias`:                                                  allOfK,
		`E.after.id`:                                                   allOfK + " after",
		`E.iterated.id`:                                                allOfK + " iterated",
		`E.k[data.fake_echo.env.output].id`:                            allOfK + " env",
		`E.k[length(uuid()) > 0 ? "dev" : "prod"].id`:                  allOfK,
		`E.guarded["prod"].id`:                                         "error: prod.txt",
		`E.k["none"].id`:                                               "error: Invalid index",
		`E.n[1.5].id`:                                                  "error: Invalid index",
		`module.m["dev"].own`:                                          `m["dev"].own["dev"]`,
		`module.m[var.env].given`:                                      `k["dev"]`,
		`module.m["dev"].all["test"].id`:                               `m["dev"].own["test"]`,
		`[module.m["dev"].own, module.m["prod"].given]`:                `k["prod"] m["dev"].own["dev"]`,
		`values(module.m)[0].given`:                                    allOfK,
		`keys(module.m)`:                                               ``,
		`module.late["prod"].own`:                                      `envs late["prod"].own["dev"]`,
		`module.m["dev"].E.own[local.env].id`:                          `m["dev"].own["dev"]`,
		`module.m[var.env].module.deep[1].E.d.id`:                      `m["dev"].deep[1].d`,
		`module.m["dev"].module.deep[*].data.fake_echo.e.output`:       `m["dev"].deep[0].e m["dev"].deep[1].e`,
		`module.shadow.E.d.id`:                                         ``,
		`module.m["dev"].E.onw`:                                        `error: Did you mean "ephemeral.fake_lease.own"?`,
		`module.m["dev"].ephemeral.fake_lease`:                         "error: has to go on as ephemeral.TYPE.NAME",
		`[module.m["prod"], module.m["dev"].module.deep[0].E.d.id][1]`: "error: cannot use both module.m as a whole",
	} {
		check(trial{Dir: dir, Exports: export(strings.ReplaceAll(expr, "E.", "ephemeral.fake_lease."))}, expr, want)
	}
	for target, want := range map[string]string{
		`E.k`:                            allOfK,
		`E.keyed["dev"]`:                 `k["dev"] keyed["dev"]`,
		`E.n[2]`:                         `n[2]`,
		`module.m["dev"].E.own["prod"]`:  `m["dev"].own["prod"]`,
		`module.m.E.own["dev"]`:          `m["dev"].own["dev"] m["prod"].own["dev"] m["test"].own["dev"]`,
		`module.m["dev"].module.deep[0]`: `m["dev"].deep[0].d`,
		`E.n[3]`:                         "error: No such instance",
		`E.n["0"]`:                       "error: No such instance",
		`E.after[0]`:                     "error: No such instance",
		`E.late["test"]`:                 "error: No such instance",
	} {
		check(trial{Dir: dir, Targets: []string{strings.ReplaceAll(target, "E.", "ephemeral.fake_lease.")}}, target, want)
	}
}

func TestOnlyTheCommandLineSeesIntoAModule(t *testing.T) {
	t.Parallel()
	wantAll(t, evaluated(t, trial{Exports: export("local.id"), Dir: folder(t, `
		module "m" { source = "./m" }
		locals { id = module.m.ephemeral.fake_lease.d.id }
-- m/main.tf --
		ephemeral "fake_lease" "d" {}
	`)}), `module.m has no output "ephemeral"`)
}

func TestMissingFunctionIsAnErrorOnlyIfItIsReached(t *testing.T) {
	t.Parallel()
	wantEach(t, trial{Dir: folder(t, "locals {}")}, map[string]string{
		`true ? "a" : convert(1, string)`:       `X="a"`,
		`true ? "a" : absent(list(string), {})`: `X="a"`,
		`false ? "a" : convert(1, string)`:      `convert`,
		`true ? "a" : upper(string)`:            "Nothing is named string",
	})
}

func TestRereadTakesInChangedFiles(t *testing.T) {
	t.Parallel()
	dir := folder(t, `
		locals {
		  id     = uuid()
		  secret = file("secret")
		}
		module "m" { source = "./m" }
		ephemeral "fake_lease" "behind" { input = file("gone") }
		ephemeral "fake_lease" "l" {
		  count = 2
		  name  = local.id
		  input = [file("secret"), local.secret, module.m.secret, length(ephemeral.fake_lease.behind.id) > 0]
		}
-- m/main.tf --
		output "secret" { value = templatefile("secret", {}) }
-- gone --
`)
	rewrite(t, dir, "secret", "old")
	w := trial{Dir: dir, Targets: []string{"ephemeral.fake_lease.l"}}.mustLoad(t)
	v, diags := w.open(t.Context())
	if len(diags) > 0 {
		t.Fatal(diags)
	}
	b := w.targets[0].block
	arguments := func() (name cty.Value, input string) {
		in, diags := v.Instances(t.Context(), b)
		if len(diags) > 0 {
			t.Fatal(diags)
		}
		inst, diags := in.Instance(t.Context(), 1, &w.secrets)
		return inst.Args.GetAttr("name"), shown(t, []Value{{Value: inst.Args.GetAttr("input")}}) + printed(t, nil, diags)
	}
	first, _ := arguments()
	rewrite(t, dir, "secret", "new")
	if err := os.Remove(filepath.Join(dir, "gone")); err != nil {
		t.Fatal(err)
	}
	if diags := v.Reread(t.Context(), b); len(diags) > 0 {
		t.Fatal(diags)
	}
	name, input := arguments()
	wantAll(t, input, `["new","new","new",true]`)
	if !name.RawEquals(first) {
		t.Error("a local value that reads no file has changed")
	}
}

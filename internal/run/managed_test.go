package run

import (
	"fmt"
	"strings"
	"testing"
)

// stateFile gives the end of a configuration for folder: a state that has the
// resources, which stored makes.
func stateFile(resources ...string) string {
	return "\n-- terraform.tfstate --\n" + `{"version": 4, "resources": [` + strings.Join(resources, ",") + "]}"
}

// stored gives a terraform_data with an instance for each key, which is JSON or
// empty for none. An instance's id is its name and its number.
func stored(module, name string, keys ...string) string {
	var instances []string
	for i, key := range keys {
		if key != "" {
			key = `"index_key": ` + key + ","
		}
		instances = append(instances, fmt.Sprintf(`{%s "attributes": {"id": "%s%d"}}`, key, name, i))
	}
	return fmt.Sprintf(`{"module": %q, "mode": "managed", "type": "terraform_data", "name": %q,
		"provider": "provider[\"terraform.io/builtin/terraform\"]", "instances": [%s]}`, module, name, strings.Join(instances, ","))
}

func TestManagedResources(t *testing.T) {
	t.Parallel()
	dir := folder(t, `
		variable "only_for_apply" {}
		variable "off" { default = false }
		resource "terraform_data" "one" { input = var.only_for_apply }
		resource "terraform_data" "list" { count = var.only_for_apply }
		resource "terraform_data" "map" { for_each = var.only_for_apply }
		resource "terraform_data" "now_counted" { count = 1 }
		resource "terraform_data" "now_keyed" { for_each = {} }
		resource "terraform_data" "gap" { count = 3 }
		resource "terraform_data" "new" {}
		resource "terraform_data" "new_list" { count = 2 }
		resource "terraform_data" "off" { count = var.off ? 1 : 0 }
		resource "terraform_data" "follows" { for_each = { for d in terraform_data.off : d.id => d } }
		resource "terraform_data" "unknown" { count = var.only_for_apply }
		resource "terraform_data" "loop" { count = local.loop }
		locals { loop = length(terraform_data.loop) }
		module "m" {
		  source   = "./m"
		  for_each = { a = 1, b = 0 }
		  n        = each.value
		}
		module "new" {
		  source = "./m"
		  n      = 1
		}
-- m/main.tf --
		variable "n" {}
		resource "terraform_data" "in" { count = var.n }
		output "ids" { value = terraform_data.in[*].id }
	`+stateFile(
		stored("", "one", ""), stored("", "list", "0", "1"), stored("", "map", `"a"`, `"b"`),
		stored("", "now_counted", ""), stored("", "now_keyed", "0"), stored("", "gap", "0", "2"), stored(`module.m["a"]`, "in", "0"),
	))
	wantEach(t, Request{Dir: dir}, map[string]string{
		`terraform_data.one.id`:                                    `X="one0"`,
		`resource.terraform_data.one.id`:                           `X="one0"`,
		`terraform_data.list[*].id`:                                `X=["list0","list1"]`,
		`[terraform_data.list["1"].id, terraform_data.map.a.id]`:   `X=["list1","map0"]`,
		`[terraform_data.list[1].id, length(terraform_data.list)]`: `X=["list1",2]`,
		`terraform_data.map["b"].id`:                               `X="map1"`,
		`terraform_data.now_counted[0].id`:                         `X="now_counted0"`,
		`[terraform_data.off, terraform_data.follows]`:             `X=[[],{}]`,
		`values(module.m)[*].ids`:                                  `X=[["in0"],[]]`,
		`try(terraform_data.new.id, 1)`:                            "-env X -> terraform_data.new",
		`try(terraform_data.new_list[0].id, 1)`:                    "apply",
		`module.new.ids`:                                           "module.new.terraform_data.in",
		`terraform_data.now_keyed`:                                 "Apply the configuration first",
		`terraform_data.gap[0].id`:                                 "Apply the configuration first",
		`terraform_data.unknown`:                                   "var.only_for_apply has no default",
		`local.loop`:                                               "terraform_data.loop -> local.loop -> terraform_data.loop",
		`try(terraform_data.one.ouptut, 1)`:                        `Did you mean "output"?`,
		`terraform_data.list.id`:                                   "choose an instance first",
	})
}

func TestStateIsReadOnlyIfNeeded(t *testing.T) {
	t.Parallel()
	dir := folder(t, `
		resource "terraform_data" "a" {}
		module "none" {
		  source = "./m"
		  count  = 0
		}
		output "after" {
		  value      = module.none[*].id
		  ephemeral  = true
		  depends_on = [terraform_data.a, module.none]
		}
-- m/main.tf --
		resource "terraform_data" "a" {}
		output "id" { value = terraform_data.a.id }
-- terraform.tfstate --
not a state`)
	if got := opened(t, Request{Dir: dir}); got != "after=[]\n" {
		t.Errorf("got %s", got)
	}
	req := Request{Dir: dir, Exports: export("terraform_data.a.id")}
	if got := validated(t, req); got != "" {
		t.Errorf("validation gave %s", got)
	}
	wantAll(t, opened(t, req), "Cannot read the state")
}

// The module's instances are known only once opening has begun.
func TestAbsentResourceInModuleFromData(t *testing.T) {
	t.Parallel()
	req, _ := withFake(t, `
		data "fake_echo" "sizes" { input = { a = 1, b = 0 } }
		module "m" {
		  source   = "./m"
		  for_each = data.fake_echo.sizes.output
		  n        = each.value
		}
-- m/main.tf --
		variable "n" {}
		resource "terraform_data" "in" { count = var.n }
		output "ids" { value = terraform_data.in[*].id }
	`+stateFile(stored(`module.m["a"]`, "in", "0")), "values(module.m)[*].ids")
	wantAll(t, opened(t, req), `X=[["in0"],[]]`)
}

// Terraform drops these two marks, and issensitive says so. The values still reach no error.
func TestSecretsThatTerraformDoesNotCallSensitive(t *testing.T) {
	t.Parallel()
	dir := folder(t, `
		data "terraform_remote_state" "r" { backend = "local" }
		resource "terraform_data" "copy" {}
		locals { remote = data.terraform_remote_state.r.outputs.logins }
		module "m" {
		  source   = "./m"
		  for_each = merge(local.remote, { b = terraform_data.copy.output.b })
		  text     = each.value
		}
-- m/main.tf --
		variable "text" {}
		output "text" { value = var.text }
-- terraform.tfstate --
		{"version": 4, "outputs": {"logins": {"value": {"a": "hunter2-a"}, "type": ["map", "string"], "sensitive": true}},
		"resources": [{"mode": "managed", "type": "terraform_data", "name": "copy", "instances": [{
		  "attributes": {"output": {"value": {"b": "hunter2-b"}, "type": ["map", "string"]}},
		  "sensitive_attributes": [[{"type": "get_attr", "value": "input"}]]}]}]}`)
	wantEach(t, Request{Dir: dir}, map[string]string{
		`values(module.m)[*].text`: `X=["hunter2-a","hunter2-b"]`,
		`[issensitive(local.remote), issensitive(terraform_data.copy.output)]`: `X=[false,false]`,
	})
	for _, expr := range []string{`tonumber(upper(module.m["a"].text))`, `tonumber(upper(module.m["b"].text))`} {
		if got := opened(t, Request{Dir: dir, Exports: export(expr)}); !strings.Contains(got, "not shown") || strings.Contains(got, "HUNTER2") {
			t.Errorf("%s gives %s", expr, got)
		}
	}
}

func TestHostedVariableNeedsAValue(t *testing.T) {
	t.Parallel()
	dir := folder(t, `
		terraform {
		  cloud {}
		}
		variable "env" { default = "dev" }
		variable "other" { default = 1 }`)
	req := Request{Dir: dir, Exports: export("var.env")}
	wantAll(t, opened(t, req), "may give var.env a value that tflease cannot see")
	if got := validated(t, req); got != "" {
		t.Errorf("validation gave %s", got)
	}
	req.Environ = []string{"TF_VAR_env=prod"}
	wantAll(t, opened(t, req), `X="prod"`)
}

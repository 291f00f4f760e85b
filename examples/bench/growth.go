package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
)

// A growingRoot is a configuration that can be written at any size. Its local
// value "result" needs all of it.
type growingRoot struct {
	name  string
	size  int // the smaller of the two that are compared
	files func(n int) map[string]string
}

// repeat formats each number below n, and joins the results.
func repeat(n int, format, separator string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, separator)
}

// counted is a block of n leases, of which each has the given input.
func counted(n int, input string) string {
	return fmt.Sprintf(`
ephemeral "fake_lease" "x" {
  count = %d
  input = %s
}
locals { result = length(ephemeral.fake_lease.x) }
`, n, input)
}

func longList(n int, use string) map[string]string {
	return map[string]string{
		"main.tf":          `variable "l" { type = list(string) }` + counted(1, "length("+use+")"),
		"terraform.tfvars": "l = [" + repeat(n, `"item%d"`, ",\n") + "]\n",
	}
}

var growingRoots = []growingRoot{
	{"`lookup` in a map as large", 200, func(n int) map[string]string {
		return map[string]string{"main.tf": "locals {\nm = {\n" + repeat(n, `k%d = "v"`, "\n") + "\n}\n}" +
			counted(n, `lookup(local.m, "k${count.index}", "")`)}
	}},
	{"`element` of a splat as large", 200, func(n int) map[string]string {
		return map[string]string{"main.tf": fmt.Sprintf(`ephemeral "fake_lease" "b" { count = %d }`, n) +
			counted(n, "element(ephemeral.fake_lease.b[*].secret, count.index)")}
	}},
	{"instances on a local that lists as many blocks", 300, func(n int) map[string]string {
		return map[string]string{"main.tf": repeat(n, `ephemeral "fake_lease" "b%d" {}`, "\n") +
			"\nlocals { all = [" + repeat(n, "ephemeral.fake_lease.b%d.secret", ",") + "] }" + counted(n, "local.all[count.index]")}
	}},
	{"a `list(string)` from tfvars", 2000, func(n int) map[string]string { return longList(n, "var.l") }},
	{"`toset` of it", 2000, func(n int) map[string]string { return longList(n, "toset(var.l)") }},
	{"`distinct` of it", 2000, func(n int) map[string]string { return longList(n, "distinct(var.l)") }},
	{"module instances", 200, func(n int) map[string]string {
		return map[string]string{
			"main.tf": fmt.Sprintf(`
module "m" {
  source = "./m"
  count  = %d
  index  = count.index
}
locals { result = length(module.m[*].secret) }
`, n),
			"m/main.tf": `
variable "index" {}
ephemeral "fake_lease" "x" { input = var.index }
output "secret" {
  value     = ephemeral.fake_lease.x.secret
  ephemeral = true
}
`,
		}
	}},
	{"instances that each read one from state", 200, func(n int) map[string]string {
		return map[string]string{
			"main.tf": fmt.Sprintf(`resource "terraform_data" "d" { count = %d }`, n) + counted(n, "terraform_data.d[count.index].id"),
			"applied.tfstate": `{"version": 4, "resources": [{"mode": "managed", "type": "terraform_data", "name": "d",
				"provider": "provider[\"terraform.io/builtin/terraform\"]", "instances": [` +
				repeat(n, `{"index_key": %[1]d, "schema_version": 0, "attributes": {"id": "id%[1]d"}}`, ",") + "]}]}",
		}
	}},
}

// runRoot returns a side that runs program on a configuration.
func (l *lab) runRoot(program, name string, files map[string]string) side {
	dir := filepath.Join(l.dir, "roots", name)
	args := []string{"run", "-quiet", "-plugin-dir=" + l.program("plugins"), "-env", "RESULT=local.result", "-shutdown-timeout=5m"}
	if _, applied := files["applied.tfstate"]; applied {
		args = append(args, "-state=applied.tfstate")
	}
	ready := sync.OnceValue(func() error { return l.prepare(dir, files) })
	return l.timed(ready, dir, true, l.program(program), append(args, "--", "true")...)
}

func (l *lab) growth() (all []experiment) {
	for i, root := range growingRoots {
		at := func(n int) side { return l.runRoot("tflease", fmt.Sprint(i, "-", n), root.files(n)) }
		all = append(all, experiment{name: "growth, " + root.name, sides: []side{at(10 * root.size), at(root.size)}, samples: 3,
			report: func(m []figures) []line {
				small := fmt.Sprint(root.size)
				return []line{
					compare(fmt.Sprintf("Processor time at %d: %s", 10*root.size, root.name), m[0]["cpu"], small, m[1]["cpu"], "ms").atMost(15),
					compare("its memory", m[0]["MB"], small, m[1]["MB"], "MB").atMost(15),
				}
			}})
	}
	largest := map[string]string{"main.tf": `
ephemeral "fake_lease" "x" { count = 100000 }
locals { result = length(ephemeral.fake_lease.x) }
`}
	return append(all, experiment{
		name: "100,000 instances", samples: 1,
		sides: []side{l.runRoot("tflease", "largest", largest), l.runRoot("released", "largest", largest)},
		report: func(m []figures) []line {
			return []line{
				compare("The host's peak memory with 100,000 instances", m[0]["largest"], l.release, m[1]["largest"], "MB").atMost(1),
				compare("the same with its guardian", m[0]["MB"], l.release, m[1]["MB"], "MB").atMost(1),
				compare("its time", m[0]["ms"], l.release, m[1]["ms"], "ms").atMost(1.1),
			}
		},
	})
}

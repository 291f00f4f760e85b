package eval

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/schema"
)

// anyProvider has every provider, and gives every block the same schema.
type anyProvider struct{ *world }

func (anyProvider) ConfigSchema(context.Context, *Provider) (*schema.Schema, hcl.Diagnostics) {
	return testSchema, nil
}

func (anyProvider) BlockSchema(context.Context, *Block) (*schema.Schema, hcl.Diagnostics) {
	return testSchema, nil
}

// FuzzConfig takes a configuration, a file of values, a -var and an -env as
// far as they go before anything opens. Nothing may panic, hang or show the secret.
func FuzzConfig(f *testing.F) {
	f.Add(`variable "v" {
  type = map(object({ n = optional(number, 1) }))
  validation {
    condition     = length(var.v) < 2
    error_message = "${var.secret} ${jsonencode(var.v)}"
  }
}
locals {
  a = { for k, v in var.v : k => v.n + 1 if k != "" }
  b = "%{ for c in split("", var.secret) }${upper(c)}%{ endfor }"
}
output "o" {
  value     = [local.a, local.b][*]
  ephemeral = true
}`, `v = { a = {} }`, `v={b={n=2}}`, `tonumber(local.b)`)
	f.Add(`terraform {
  required_providers {
    a = { source = "x/a", version = "~> 1" }
  }
}
provider "a" {
  alias = "b"
  _ { name = var.secret }
}
ephemeral "a_b" "c" {
  provider   = a.b
  for_each   = toset(["x"])
  depends_on = [data.a_b.d]
  dynamic "rule" {
    for_each = [var.secret]
    iterator = it
    content { port = it.value }
  }
  lifecycle {
    postcondition {
      condition     = self.name == each.key
      error_message = "no"
    }
  }
}
data "a_b" "d" {
  count = 2
  group {
    rule { port = count.index }
  }
}
resource "a_b" "e" {}`, ``, ``, `path.root`)
	f.Add(`{"variable": {"v": {"type": "list(string)", "default": []}}, "locals": {"a": {"${var.v[0]}": "${var.secret}"}},
"data": {"a_b": {"c": {"dynamic": {"rule": {"for_each": "${var.v}", "content": {"port": "${rule.key}"}}}}}}}`, `{"v": ["a"]}`, ``, `local.a`)
	f.Add("\ufefflocals {\r\n a = <<-EOT\r\n  é ${1e3 / 0}\r\n EOT\r\n}", "\xff\xfe", `=`, `try(local.a, lookup({}, var.secret))`)

	const secret = "correct-horse-battery"
	// A process runs its inputs one at a time, so they share two folders.
	native, json := f.TempDir(), f.TempDir()
	for _, dir := range []string{native, json} {
		rewrite(f, dir, "secret.tf", `variable "secret" { sensitive = true }`)
	}
	f.Fuzz(func(t *testing.T, src, values, variable, expr string) {
		all := strings.ToLower(src + values + variable + expr)
		for _, word := range []string{"horse", "nonsensitive", "file", "bcrypt"} {
			if strings.Contains(all, word) {
				return // gives the secret away on purpose, reads outside the test, or is slow by design
			}
		}
		dir, name := native, "main.tf"
		if strings.HasPrefix(src, "{") {
			dir, name = json, "main.tf.json"
		}
		rewrite(t, dir, name, src)
		rewrite(t, dir, "terraform.tfvars", values)
		req := trial{Dir: dir, Environ: []string{"TF_VAR_secret=" + secret}, Exports: export(expr)}
		if variable != "" {
			req.Vars = []config.VarArg{{Text: variable}}
		}
		w, _, diags := req.load()
		if !diags.HasErrors() {
			w.outside.Providers = anyProvider{w}
			_, _, checked := w.Check(t.Context())
			_, validated := w.Validate(t.Context())
			diags = slices.Concat(diags, checked, validated)
		}
		for _, d := range diags {
			if strings.Contains(strings.ToLower(d.Summary+d.Detail), secret) || d.EvalContext != nil {
				t.Errorf("not safe to print: %v", d)
			}
		}
	})
}

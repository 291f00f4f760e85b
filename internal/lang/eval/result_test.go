package eval

import (
	"strings"
	"testing"
)

func TestTrimmingChangesNoValue(t *testing.T) {
	t.Parallel()
	dir := folder(t, `
		ephemeral "fake_lease" "k" { for_each = toset(["a", "b"]) }
		ephemeral "fake_lease" "n" {
		  count = 2
		  lifecycle {
		    postcondition {
		      condition     = self.trail != ""
		      error_message = "No trail."
		    }
		  }
		}
		ephemeral "fake_lease" "one" { count = 1 }
		ephemeral "fake_lease" "s" {}
		ephemeral "fake_lease" "chained" {
		  for_each = ephemeral.fake_lease.k
		  input    = each.value
		}
		ephemeral "fake_lease" "guarded" {
		  lifecycle {
		    precondition {
		      condition     = can(ephemeral.fake_lease.s.trail)
		      error_message = "No trail."
		    }
		  }
		}
		locals { alias = ephemeral.fake_lease.k }
		module "m" {
		  source = "./m"
		  count  = 1
		}
-- json.tf.json --
{"locals": {"json": {"${ephemeral.fake_lease.s.id}": ["\"${ephemeral.fake_lease.s.trail}", "${length(ephemeral.fake_lease.n[0])}"]}}}
-- m/main.tf --
		ephemeral "fake_lease" "d" {}
		output "whole" {
		  value     = ephemeral.fake_lease.d
		  ephemeral = true
		}
	`)
	for _, expr := range []string{
		`E.s`, `keys(E.s)`, `length(E.s)`, `E.s[*]`, `[for name, _ in E.s : name]`, `E.s[lower("ID")]`, `(E.s).id`,
		`length(E.n)`, `keys(E.k)`, `[for k, v in E.k : k]`, `E.n[*]`, `E.n[*].id`, `E.n.*.id[0]`, `E.n[*]["id"]`, `E.k[*]`,
		`values(E.k)`, `values(E.k)[0]`, `values(E.k)[*].id`, `one(E.one)`, `one(E.one).id`, `lookup(E.k, "a").id`,
		`[for v in E.n : v]`, `[for v in E.n : length(v)]`, `[for v in E.n : [for v in [v] : v.id]]`, `[for v in E.n : v[*].id]`,
		`[for v in E.n : 1 if can(v.trail)]`, `{ for v in E.n : (v.id) => try(v.trail, "") }`, `"%{ for v in E.n }${v.id}%{ endfor }"`,
		`(true ? E.n[0] : E.n[1]).id`, `[E.n[0].id, E.n[1]]`, `merge(E.n...)`,
		`E.chained["a"].output`, `E.guarded.id`, `local.alias["a"]`, `local.json`,
		`module.m[0].whole`, `module.m[*].E.d`, `module.m[*].E.d.id`,
	} {
		tr := trial{Dir: dir, Exports: export(strings.ReplaceAll(expr, "E.", "ephemeral.fake_lease."))}
		trimmed, whole := tr.mustLoad(t), tr.mustLoad(t)
		whole.untrimmed = true
		got, diags := trimmed.values(t.Context())
		want, more := whole.values(t.Context())
		if len(diags)+len(more) > 0 {
			t.Errorf("%s: %v; untrimmed: %v", expr, diags, more)
		} else if !got[0].Value.RawEquals(want[0].Value) {
			t.Errorf("%s is %#v, and untrimmed %#v", expr, got[0].Value, want[0].Value)
		}
	}
}

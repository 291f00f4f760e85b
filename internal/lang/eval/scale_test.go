package eval

import (
	"sync/atomic"
	"testing"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// The function sort is made to stand for a part of an expression whose cost grows with the
// configuration. Each of the two passes may evaluate it once.
func TestWhatInstancesShareIsEvaluatedOnce(t *testing.T) {
	t.Parallel()
	const module = `
-- m/main.tf --
		variable "list" {}
		variable "i" {}
		locals { alike = sort(var.list) }
		output "by_local" { value = local.alike[var.i] }
		output "by_call" { value = lower(element(sort(var.list), var.i)) }
		output "direct" { value = var.list[var.i] }
	`
	for name, tt := range map[string]struct{ src, expr string }{
		"an argument": {`
			ephemeral "fake_lease" "a" {
			  count = 3
			  name  = element(sort(["a", "b", "c"]), count.index)
			}`, "ephemeral.fake_lease.a[*].name"},
		"an input": {`
			module "m" {
			  source = "./m"
			  count  = 3
			  list   = sort(["a", "b", "c"])
			  i      = count.index
			}` + module, "module.m[*].direct"},
		"a local value in a module": {`
			module "m" {
			  source = "./m"
			  count  = 3
			  list   = ["a", "b", "c"]
			  i      = count.index
			}` + module, "module.m[*].by_local"},
		"a part of an output": {`
			module "m" {
			  source = "./m"
			  count  = 3
			  list   = ["a", "b", "c"]
			  i      = count.index
			}` + module, "module.m[*].by_call"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := trial{Dir: folder(t, tt.src), Exports: export(tt.expr)}.mustLoad(t)
			var calls atomic.Int64
			w.globals.Functions["sort"] = function.New(&function.Spec{
				Params: []function.Parameter{{Type: cty.DynamicPseudoType}},
				Type:   function.StaticReturnType(cty.DynamicPseudoType),
				Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
					calls.Add(1)
					return args[0], nil
				},
			})
			values, diags := w.values(t.Context())
			wantAll(t, shown(t, values)+printed(t, w.Sources(), diags), `X=["a","b","c"]`)
			if n := calls.Load(); n != 2 {
				t.Errorf("it was evaluated %d times", n)
			}
		})
	}
}

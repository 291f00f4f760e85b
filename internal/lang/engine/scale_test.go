package engine

import (
	"sync/atomic"
	"testing"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// costly stands for a part of an expression whose cost grows with the
// configuration. Each of the two passes may evaluate it once.
func TestWhatInstancesShareIsEvaluatedOnce(t *testing.T) {
	t.Parallel()
	const module = `
-- m/main.tf --
		variable "list" {}
		variable "i" {}
		locals { alike = costly(var.list) }
		output "by_local" { value = local.alike[var.i] }
		output "by_call" { value = lower(element(costly(var.list), var.i)) }
		output "direct" { value = var.list[var.i] }
	`
	for name, tt := range map[string]struct{ src, expr string }{
		"an argument": {`
			ephemeral "fake_lease" "a" {
			  count = 3
			  name  = element(costly(["a", "b", "c"]), count.index)
			}`, "ephemeral.fake_lease.a[*].name"},
		"an input": {`
			module "m" {
			  source = "./m"
			  count  = 3
			  list   = costly(["a", "b", "c"])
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
			req, _ := withFake(t, tt.src, tt.expr)
			req.Parallelism = 1
			e, _ := Load(req)
			var calls atomic.Int64
			e.globals.Functions["costly"] = function.New(&function.Spec{
				Params: []function.Parameter{{Type: cty.DynamicPseudoType}},
				Type:   function.StaticReturnType(cty.DynamicPseudoType),
				Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
					calls.Add(1)
					return args[0], nil
				},
			})
			values, diags := e.Open(t.Context())
			wantAll(t, shown(t, values)+printed(t, e, append(diags, e.Close(t.Context())...)), `X=["a","b","c"]`)
			if n := calls.Load(); n != 2 {
				t.Errorf("it was evaluated %d times", n)
			}
		})
	}
}

func TestBlocksOnTheSameLeasesShareTheirDependencies(t *testing.T) {
	t.Parallel()
	var sets leaseSets
	e, _ := Load(Request{Dir: folder(t, `
		ephemeral "a_b" "a" {}
		ephemeral "a_b" "b" {}
	`)})
	var parts []*leaseSet
	for _, block := range e.graph.ephemeralBlocks(e.cfg) {
		parts = append(parts, sets.of(&openBlock{plan: &plan{node: block, total: 1}}))
	}
	first, second := sets.union(parts).dependsOn(), sets.union(parts).dependsOn()
	if len(first) != 2 || &first[0] != &second[0] {
		t.Errorf("got %v at %p and %v at %p", first, first, second, second)
	}
	if overlapping := sets.union(append(parts, sets.union(parts))).dependsOn(); len(overlapping) != 2 {
		t.Errorf("got %v", overlapping)
	}
}

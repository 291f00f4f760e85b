package funcs

import (
	"strconv"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/tflease/tflease/internal/leaf/marks"
)

// Allocations stand in for time: any walk of a collection makes some for each element.
func TestPickingIgnoresTheRest(t *testing.T) {
	allocations := func(src string, size int) float64 {
		var list []cty.Value
		byKey := map[string]cty.Value{}
		for i := range size {
			list = append(list, cty.StringVal("x").Mark(marks.Ephemeral))
			byKey["k"+strconv.Itoa(i)] = list[i]
		}
		expr, ctx := parse(t, src), &hcl.EvalContext{Functions: Library{Dir: "."}.Table(), Variables: map[string]cty.Value{
			"tuple": cty.TupleVal(list), "list": cty.ListVal(list), "object": cty.ObjectVal(byKey), "map": cty.MapVal(byKey).Mark(marks.Sensitive),
		}}
		return testing.AllocsPerRun(3, func() { _, _ = expr.Value(ctx) })
	}
	for _, src := range []string{`length(list)`, `element(tuple, 3)`, `element(list, -1)`, `lookup(object, "k3", "")`, `lookup(map, "absent", "")`, `lookup(map, "absent")`} {
		if small, large := allocations(src, 10), allocations(src, 1000); large > 2*small {
			t.Errorf("%s allocates %v times for 10 elements and %v for 1000", src, small, large)
		}
	}
}

func TestDistinctAgreesWithTheLibrary(t *testing.T) {
	t.Parallel()
	ctx := &hcl.EvalContext{Functions: Library{Dir: "."}.Table()}
	for _, src := range []string{
		`["b", "a", "b", null, null]`, `[0, -0, 0.1, pow(0.1, 1), 123456789012, 123456789013]`,
		`[{ a = [0] }, { a = [-0] }, { a = [1] }]`, `[toset([1, 2]), toset([2, 1])]`, `slice(tolist([1]), 0, 0)`,
	} {
		list := evaluate(t, ctx, "tolist("+src+")")
		want, err := stdlib.Distinct(list)
		must(t, err)
		if got := evaluate(t, ctx, "distinct("+src+")"); !got.RawEquals(want) {
			t.Errorf("distinct(%s) = %#v, want %#v", src, got, want)
		}
	}
}

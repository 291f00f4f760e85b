package syntax

import (
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// identity is a function that counts its calls.
func identity(calls *int) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Type: cty.DynamicPseudoType}},
		Type:   function.StaticReturnType(cty.DynamicPseudoType),
		Impl:   func(args []cty.Value, _ cty.Type) (cty.Value, error) { *calls++; return args[0], nil },
	})
}

func TestCache(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		src, want string // the value in the last of three instances
		calls     int
	}{
		{`f(list)[i]`, `30`, 1},
		{`f(f(list)[*])[i]`, `30`, 2},
		{`f(list[i])`, `30`, 3},
		{`"${f(1)}-${i}"`, `"1-2"`, 1},
		{`[for i in list : f(i)][i]`, `30`, 3},
		{`[for list in [[i]] : f(list)]`, `[[2]]`, 3},
		{`[for x in list : f(1) + x + i]`, `[13,23,33]`, 1},
		{`[[[1], [2]], [[3]]][*][*][0]`, `[[1,2],[3]]`, 0},
		{`[[[1], [2]], [[3]]][*].*[i - i]`, `[[1],[3]]`, 0},
		{`f([core::uuid(1)])`, `[1]`, 6},
	} {
		calls := 0
		f := identity(&calls)
		block := WithCache(&hcl.EvalContext{
			Functions: map[string]function.Function{"f": f, "core::uuid": f},
			Variables: map[string]cty.Value{"list": cty.ListVal([]cty.Value{cty.NumberIntVal(10), cty.NumberIntVal(20), cty.NumberIntVal(30)})},
		}, nil)
		expr, diags := ParseExpression([]byte(tt.src), "f")
		wantSummary(t, diags, "")
		var val cty.Value
		for i := range int64(3) {
			instance := block.NewChild()
			instance.Variables = map[string]cty.Value{"i": cty.NumberIntVal(i)}
			val, diags = expr.Value(instance)
			wantSummary(t, diags, "")
		}
		if got, _ := (ctyjson.SimpleJSONValue{Value: val}).MarshalJSON(); string(got) != tt.want || calls != tt.calls {
			t.Errorf("%s = %s after %d calls, want %s after %d", tt.src, got, calls, tt.want, tt.calls)
		}
	}
}

func TestCacheKeepsNothingOfAnExceededBudget(t *testing.T) {
	t.Parallel()
	expr, _ := ParseExpression([]byte(`[for x in [1, 2, 3] : x]`), "f")
	expr.(*bounded).budget.MaxSteps = 2
	ctx := WithCache(&hcl.EvalContext{}, nil)
	for range 2 {
		_, diags := expr.Value(ctx)
		wantSummary(t, diags, "Expression too costly")
	}
}

func TestSharedCache(t *testing.T) {
	t.Parallel()
	calls := 0
	expr, _ := ParseExpression([]byte(`f(var.alike) + f(var.alike + var.own)`), "f")
	shared := NewShared(func(ref hcl.Traversal) bool { return ref[1].(hcl.TraverseAttr).Name == "alike" })
	for own := range int64(3) {
		ctx := WithCache(&hcl.EvalContext{
			Functions: map[string]function.Function{"f": identity(&calls)},
			Variables: map[string]cty.Value{"var": cty.ObjectVal(map[string]cty.Value{"alike": cty.NumberIntVal(10), "own": cty.NumberIntVal(own)})},
		}, shared)
		for range 2 {
			if got, diags := expr.Value(ctx); !got.RawEquals(cty.NumberIntVal(20 + own)) {
				t.Errorf("context %d gives %#v, %v", own, got, diags)
			}
		}
	}
	if calls != 4 {
		t.Errorf("%d calls, want one for all the contexts and one for each", calls)
	}
}

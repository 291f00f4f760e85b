package syntax

import (
	"fmt"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

func TestNumbersInStrings(t *testing.T) {
	t.Parallel()
	for src, want := range map[string]string{
		`{ a = 1 }["1e99999999" + 0]`: "Expression too costly",
		`"${-"1e-99999999"}x"`:        "Expression too costly",
		`1e20000 * 1e20000 * 1e20000`: "Expression too costly",
		`"1e20000" % 7`:               "",
		`"x" + 1`:                     "Invalid operand",
	} {
		expr, _ := ParseExpression([]byte(src), "f")
		_, diags := expr.Value(nil)
		wantSummary(t, diags, want)
	}
}

func longList(n int, element func(i int) cty.Value) *hcl.EvalContext {
	elements := make([]cty.Value, n)
	for i := range elements {
		elements[i] = element(i)
	}
	return &hcl.EvalContext{Variables: map[string]cty.Value{"list": cty.TupleVal(elements)}}
}

func TestLongConditionals(t *testing.T) {
	t.Parallel()
	ctx := longList(5000, func(i int) cty.Value { return cty.NumberIntVal(int64(i)) })
	for src, want := range map[string]string{
		`(true ? list : ["a"])[7] == "7"`:                                "",
		`(false ? [] : [for x in list : { a = x, b = null }])[7].a == 7`: "",
		`(true ? { for x in list : x => x } : { a = "" })["7"] == "7"`:   "",
		`(true ? { a = list } : { a = [""] }).a[7] == "7"`:               "",
		`(true ? list : null)[7] == 7`:                                   "",
		`true ? list : [{}]`:                                             "Expression too costly",
	} {
		expr, _ := ParseExpression([]byte(src), "f")
		val, diags := expr.Value(ctx)
		wantSummary(t, diags, want)
		if want == "" && !val.RawEquals(cty.True) {
			t.Errorf("%s is %#v", src, val)
		}
	}
}

func BenchmarkLongConditional(b *testing.B) {
	expr, _ := ParseExpression([]byte(`true ? list : []`), "f")
	for _, n := range []int{2000, 20_000} {
		ctx := longList(n, func(i int) cty.Value { return cty.StringVal(fmt.Sprint(i)) })
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				if _, diags := expr.Value(ctx); diags != nil {
					b.Fatal(diags)
				}
			}
		})
	}
}

// jsonAttribute reads the body anew, as each instance of a block does.
func jsonAttribute(t *testing.T, file *hcl.File) hcl.Expression {
	t.Helper()
	content, diags := file.Body.Content(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "block"}}})
	wantSummary(t, diags, "")
	attrs, diags := content.Blocks[0].Body.JustAttributes()
	wantSummary(t, diags, "")
	return attrs["a"].Expr
}

func TestJSONIsEvaluatedAsNativeSyntax(t *testing.T) {
	t.Parallel()
	parse := func(value string) *hcl.File {
		file, diags := ParseJSON([]byte(`{"block": {"a": `+value+`}}`), "f.json", true)
		wantSummary(t, diags, "")
		return file
	}
	calls, file := 0, parse(`[{"k": "${f([1, 2, 3])[i]}"}]`)
	block := WithCache(&hcl.EvalContext{Functions: map[string]function.Function{"f": identity(&calls)}}, nil)
	for i := range int64(3) {
		instance := block.NewChild()
		instance.Variables = map[string]cty.Value{"i": cty.NumberIntVal(i)}
		val, diags := jsonAttribute(t, file).Value(instance)
		if diags != nil || !val.Index(cty.Zero).GetAttr("k").RawEquals(cty.NumberIntVal(i+1)) || calls != 1 {
			t.Errorf("instance %d has %#v after %d calls: %v", i, val, calls, diags)
		}
	}

	for value, want := range map[string]string{
		`{"k": 1, "${\"k\"}": 2}`: "Duplicate object attribute",
		`["${"]`:                  "Missing expression",
		`"${` + nest("[for x in [1, 2, 3] : ", "x", "]", 100) + `}"`: "Expression too costly",
	} {
		expr := jsonAttribute(t, parse(value))
		if b, ok := expr.(*jsonExpression).native().(*bounded); ok {
			b.budget.MaxSteps = 1000
		}
		_, diags := expr.Value(&hcl.EvalContext{})
		wantSummary(t, diags, want)
	}
}

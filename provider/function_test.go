package provider

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/wire"
)

func TestFunctions(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		f := startUnconfigured(t, protocol)
		scope := &hcl.EvalContext{Functions: f.Functions(t.Context()), Variables: map[string]cty.Value{
			"secret":  cty.StringVal("s").Mark(Ephemeral),
			"unknown": cty.UnknownVal(cty.String),
		}}
		eval := func(src string) (cty.Value, hcl.Diagnostics) {
			return mustPass(hclsyntax.ParseExpression([]byte(src), "test.tf", hcl.InitialPos)).Value(scope)
		}
		for src, want := range map[string]cty.Value{
			`join("-")`:                cty.StringVal(""),
			`join("-", "a", 1, true)`:  cty.StringVal("a-1-true"),
			`join("-", ["a", "b"]...)`: cty.StringVal("a-b"),
			`join("-", "a", secret)`:   cty.StringVal("a-s").Mark(Ephemeral),
			`join(secret, unknown)`:    cty.UnknownVal(cty.String).Mark(Ephemeral),
			`echo({ n = [1] })`:        cty.ObjectVal(map[string]cty.Value{"n": cty.TupleVal([]cty.Value{cty.NumberIntVal(1)})}),
			`echo(null)`:               cty.NullVal(cty.DynamicPseudoType),
			`echo([unknown])`:          cty.DynamicVal,
		} {
			if got, diags := eval(src); diags != nil || !got.RawEquals(want) {
				t.Errorf("%s = %#v, %v; want %#v", src, got, diags, want)
			}
		}
		for src, want := range map[string]string{
			`fail("no luck")`: `Invalid value for "message" parameter: no luck`,
			`join(null)`:      "must not be null",
			`join()`:          "Not enough function arguments",
		} {
			if _, diags := eval(src); !strings.Contains(render(diags), want) {
				t.Errorf("%s: got %v, want %q", src, diags, want)
			}
		}

		_, err := scope.Functions["fail"].Call([]cty.Value{cty.StringVal("x")})
		if _, own := errors.AsType[function.ArgError](err); !own {
			t.Errorf("the function's own error is a %T", err)
		}
		diags := callFails(scope.Functions["garbage"])
		if wantError(t, diags, ephemeral.FaultProvider, "invalid result", "garbage"); strings.Contains(render(diags), "secret") {
			t.Errorf("the result is quoted: %s", render(diags))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		wantError(t, callFails(f.Functions(ctx)["hang"]), ephemeral.FaultTimeout, "CallFunction")
		wantError(t, callFails(scope.Functions["crash"]), ephemeral.FaultProvider, "Provider crashed")
	})
}

// callFails returns the diagnostics of a call that fails through no fault of its arguments.
func callFails(f function.Function) hcl.Diagnostics {
	_, err := f.Call(nil)
	diags, _ := errors.AsType[hcl.Diagnostics](err)
	return diags
}

func TestInvalidFunction(t *testing.T) {
	p := new(Provider)
	p.schemas.loaded.Store(&schemas{functions: map[string]*wire.Function{"f": {Return: &wire.Return{Type: []byte(`"string"`)}, Parameters: []*wire.Parameter{{Name: "p"}}}}})
	wantError(t, callFails(p.Functions(t.Context())["f"]), ephemeral.FaultProvider, "invalid schema for the function f", `parameter "p"`)
}

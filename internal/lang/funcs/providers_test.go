package funcs

import (
	"fmt"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/json"

	"github.com/tflease/tflease/internal/lang/syntax"
)

func TestProviderCalls(t *testing.T) {
	t.Parallel()
	native, _ := syntax.ParseExpression([]byte(`[for x in provider::a::f(core::upper("")) : "${provider::b::eu::g(x)}!"]`), "f")
	inJSON, _ := json.ParseExpression([]byte(`{"${provider::a::f()}": [1, null, "provider::c::text()", "${provider :: b::eu::g(x)}"]}`), "f")
	for _, expr := range []hcl.Expression{native, inJSON} {
		got := ""
		for _, call := range ProviderCalls(expr) {
			got += fmt.Sprintf("%s is %s of %s. ", call.Name, call.Function, call.Provider)
		}
		if want := "provider::a::f is f of a. provider::b::eu::g is eu::g of b. "; got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

package locate

import (
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
)

func TestIn(t *testing.T) {
	// Each name is on the same line in both.
	const nativeSource = `
tags = {
  a = [1,
       2]
}
rule { x = 1 }
rule { x = 2 }
named "k" { x = 3 }
`
	const jsonSource = `{
"tags": {
  "a": [1,
        2]
},
"rule": [{"x": 1},
         {"x": 2}],
"named": {"k": {"x": 3}}}`
	native, _ := hclsyntax.ParseConfig([]byte(nativeSource), "f", hcl.InitialPos)
	inJSON, _ := json.Parse([]byte(jsonSource), "f")
	attr := cty.GetAttrPath
	for _, tc := range []struct {
		path cty.Path
		line int
	}{
		{attr("tags"), 2},
		{attr("tags").IndexString("a").IndexInt(1), 4},
		{attr("tags").GetAttr("a").IndexInt(9), 3},
		{attr("tags").Index(cty.StringVal("a").Mark("m")), 3},
		{attr("tags").Index(cty.UnknownVal(cty.String)), 2},
		{attr("rule").GetAttr("x"), 6},
		{attr("rule").IndexInt(1).GetAttr("x"), 7},
		{attr("named").IndexString("k").GetAttr("x"), 8},
	} {
		for _, body := range []hcl.Body{native.Body, inJSON.Body} {
			if got := In(body, tc.path); got.Start.Line != tc.line {
				t.Errorf("%T, %#v: got %v, want line %d", body, tc.path, got, tc.line)
			}
		}
	}
	if got := In(native.Body, attr("unset")); *got != native.Body.MissingItemRange() {
		t.Errorf("an unset attribute is at %v", got)
	}
	if In(nil, nil) != nil || In((*hclsyntax.Body)(nil), nil) != nil {
		t.Error("no body has a range")
	}
}

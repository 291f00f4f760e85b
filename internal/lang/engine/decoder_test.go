package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tflease/tflease/provider"
)

var ruleList = cty.List(cty.Object(map[string]cty.Type{
	"port": cty.Number,
	"peer": cty.Set(cty.Object(map[string]cty.Type{"name": cty.String})),
}))

// testSchema has attributes of the kind that may be written as blocks.
var testSchema = &provider.Schema{
	Attributes: map[string]*provider.Attribute{
		"name": {Type: cty.String, Optional: true},
		"rule": {Type: ruleList, Optional: true},
	},
	Blocks: map[string]*provider.Nested{"group": {Nesting: provider.NestingList, Schema: &provider.Schema{
		Attributes: map[string]*provider.Attribute{"rule": {Type: ruleList, Required: true}},
	}}},
}

func TestDecode(t *testing.T) {
	t.Parallel()
	many := cty.ListVal(slices.Repeat([]cty.Value{cty.True}, maxDynamicBlocks))
	dynamic := func(name, forEach, content string) string {
		return fmt.Sprintf("dynamic %q {\nfor_each = %s\ncontent {\n%s\n}\n}", name, forEach, content)
	}
	for body, want := range map[string]string{
		``:                                   `"rule":null`,
		`rule = []`:                          `"rule":[]`,
		`rule = [{ port = 1, peer = null }]`: `"rule":[{"peer":null,"port":1}]`,
		"rule { port = 1 }\nrule {}":         `"rule":[{"peer":null,"port":1},{"peer":null,"port":null}]`,
		"rule {\npeer { name = 1 }\n}":       `"peer":[{"name":"1"}]`,
		"group {\nrule { port = 2 }\n}":      `"group":[{"rule":[{"peer":null,"port":2}]}]`,
		"group {}":                           `The argument "rule" is required`,
		"rule { prot = 1 }":                  `Did you mean "port"?`,
		dynamic("rule", "[7]", "port = rule.value"):               `"rule":[{"peer":null,"port":7}]`,
		dynamic("rule", "unknown", ""):                            "unknown",
		dynamic("group", "unknown", "rule {}"):                    "unknown",
		dynamic("group", "range(2)", dynamic("rule", "many", "")): "Too many dynamic blocks",
	} {
		e, diags := Load(Request{Dir: folder(t, "ephemeral \"a_b\" \"c\" {\n"+body+"\n}")})
		if diags.HasErrors() {
			t.Fatal(diags)
		}
		s := e.newWalk(t.Context()).blindScope(&vertex{module: e.cfg}).with(map[string]cty.Value{"unknown": cty.DynamicVal, "many": many})
		parsed, d := e.cfg.Resources[resourcesOf(e.cfg)[0]].Arguments.Body, newDecoder(testSchema)
		val, diags := s.decode(parsed, d)
		if quick, more := s.decode(parsed, d.forBody(parsed)); more.Error() != diags.Error() || !diags.HasErrors() && !quick.RawEquals(val) {
			t.Errorf("%s\ngives %#v and %v to the decoder for its body", body, quick, more)
		}
		got := printed(t, e, diags)
		if encoded, err := (ctyjson.SimpleJSONValue{Value: val}).MarshalJSON(); got == "" && err == nil {
			got = string(encoded)
		} else if got == "" && !val.IsWhollyKnown() {
			got = "unknown"
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s\ngives %s, want %s", body, got, want)
		}
	}
}

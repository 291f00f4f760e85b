package eval

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tflease/tflease/internal/leaf/schema"
)

var ruleList = cty.List(cty.Object(map[string]cty.Type{
	"port": cty.Number,
	"peer": cty.Set(cty.Object(map[string]cty.Type{"name": cty.String})),
}))

// testSchema has attributes of the kind that may be written as blocks.
var testSchema = &schema.Schema{
	Attributes: map[string]*schema.Attribute{
		"name": {Type: cty.String, Optional: true},
		"rule": {Type: ruleList, Optional: true},
	},
	Blocks: map[string]*schema.Nested{"group": {Nesting: schema.NestingList, Schema: &schema.Schema{
		Attributes: map[string]*schema.Attribute{"rule": {Type: ruleList, Required: true}},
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
		w := trial{Dir: folder(t, "ephemeral \"a_b\" \"c\" {\n"+body+"\n}")}.mustLoad(t)
		s := scope{graph: w.Graph, secrets: &w.secrets, ctx: w.globals}.with(map[string]cty.Value{"unknown": cty.DynamicVal, "many": many})
		parsed, d := w.root.Resources[resourcesOf(w.root)[0]].Arguments.Body, newDecoder(testSchema)
		val, diags := s.decode(parsed, d)
		if quick, more := s.decode(parsed, d.forBody(parsed)); more.Error() != diags.Error() || !diags.HasErrors() && !quick.RawEquals(val) {
			t.Errorf("%s\ngives %#v and %v to the decoder for its body", body, quick, more)
		}
		got := printed(t, w.Sources(), diags)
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

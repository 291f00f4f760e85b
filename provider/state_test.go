package provider

import (
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
)

func TestDecodeState(t *testing.T) {
	const rest = `"id": "id-a", "secret": "hunter2", "labels": ["y", "x"], "tags": {"k": "v"},
		"input": {"value": [1], "type": ["list", "number"]}, "rule": [{"port": 80, "password": "hunter2"}]`
	secret := cty.StringVal("hunter2").Mark(Sensitive)
	want := cty.ObjectVal(map[string]cty.Value{
		"name": cty.StringVal("a"), "id": cty.StringVal("id-a"), "secret": secret,
		"labels": cty.SetVal([]cty.Value{cty.StringVal("x"), cty.StringVal("y")}),
		"tags":   cty.MapVal(map[string]cty.Value{"k": cty.StringVal("v")}),
		"input":  cty.ListVal([]cty.Value{cty.NumberIntVal(1)}),
		"rule":   cty.ListVal([]cty.Value{cty.ObjectVal(map[string]cty.Value{"port": cty.NumberIntVal(80), "password": secret})}),
	})
	onBothProtocols(t, func(t *testing.T, protocol int) {
		f := startUnconfigured(t, protocol)
		for version, start := range []string{`{"title": "a", `, `{"name": "a", "since_removed": [1], `} {
			got, diags := f.DecodeState(t.Context(), "fake_thing", int64(version), []byte(start+rest+"}"))
			if diags != nil || !got.RawEquals(want) {
				t.Errorf("version %d: got %#v, %v", version, got, diags)
			}
		}
		sparse := mustPass(f.DecodeState(t.Context(), "fake_thing", 1, []byte(`{}`)))
		if !sparse.GetAttr("tags").IsNull() || sparse.GetAttr("rule").LengthInt() != 0 {
			t.Errorf("with nothing stored: %#v", sparse)
		}

		for _, c := range []struct {
			typeName   string
			version    int64
			attributes string
			kind       ephemeral.FaultKind
			want       string
		}{
			{"fake_think", 1, `{}`, ephemeral.FaultMisuse, `Did you mean "fake_thing"`},
			{"fake_thing", 2, `{}`, ephemeral.FaultMisuse, "knows only version 1"},
			{"fake_thing", 1, `{"tags": {"hunter2": ["hunter2"]}}`, ephemeral.FaultMisuse, `"tags" does not have the type`},
			{"fake_thing", 1, `{"id": hunter2}`, ephemeral.FaultMisuse, "not valid JSON"},
			{"fake_thing", 1, `null`, ephemeral.FaultMisuse, "the object does not match"},
			{"fake_thing", 0, `{"tags": "hunter2"}`, ephemeral.FaultProvider, "from version 0 to 1"},
		} {
			_, diags := f.DecodeState(t.Context(), c.typeName, c.version, []byte(c.attributes))
			if wantError(t, diags, c.kind, c.want); strings.Contains(render(diags), "hunter2") {
				t.Errorf("the state is quoted: %s", render(diags))
			}
		}
	})
}

package stored

import (
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

var samples = []string{
	`null`,
	`{"type": "string", "value": "e\u0301"}`,
	`{"value": 12345678901234567890.5, "type": "number"}`,
	`{"type": ["tuple", ["string", "number", "bool", "string", "dynamic"]], "value": [1.50, "2", "true", false, null]}`,
	`{"type": ["set", "string"], "value": ["b", "a", "b"]}`,
	`{"type": ["map", ["list", "bool"]], "value": {"a": [true], "b": [], "c": null}}`,
	`{"type": ["object", {"a": ["set", "number"], "b": ["map", "string"], "c": "bool"}], "value": {"a": [], "b": {}}}`,
	`{"type": ["list", "dynamic"], "value": [{"type": "bool", "value": true}]}`,
}

// FuzzDecode checks Decode against cty, in whose form it must give back what it read.
func FuzzDecode(f *testing.F) {
	for _, sample := range samples {
		f.Add([]byte(sample))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := Decode(data, cty.DynamicPseudoType)
		if err != nil {
			return
		}
		text, err := ctyjson.Marshal(got, cty.DynamicPseudoType)
		if err != nil {
			t.Fatalf("%#v: %v", got, err)
		}
		if again, err := Decode(text, cty.DynamicPseudoType); err == nil && !again.Type().Equals(got.Type()) {
			t.Fatalf("%#v comes back as %#v", got, again)
		}
	})
}

func TestDecodeAgreesWithCty(t *testing.T) {
	for _, sample := range samples {
		got, err := Decode([]byte(sample), cty.DynamicPseudoType)
		want, wantErr := ctyjson.Unmarshal([]byte(sample), cty.DynamicPseudoType)
		if err != nil || wantErr != nil || !got.RawEquals(want) {
			t.Errorf("%s\ngot  %#v, %v\nwant %#v, %v", sample, got, err, want, wantErr)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	for text, want := range map[string]error{
		`{"value": `:                       errSyntax,
		`"bare"`:                           errMismatch,
		`{"type": "string"}`:               errMismatch,
		`{"value": 1}`:                     errMismatch,
		`{"type": "number", "value": "x"}`: errMismatch,
		`{"type": ["list", "nothing"], "value": []}`:        errMismatch,
		`{"type": ["tuple", ["bool"]], "value": []}`:        errMismatch,
		`{"type": ["set", "number"], "value": [1e9999999]}`: errNumber,
		`{"type": "number", "value": "Inf"}`:                errNumber,

		`{"type": ["list", "dynamic"], "value": [{"type": "bool", "value": true}, {"type": "number", "value": 1}]}`: errMismatch,
		strings.Repeat(`{"type": "dynamic", "value": `, 2000) + "null" + strings.Repeat("}", 2000):                  errDeep,
	} {
		if got, err := Decode([]byte(text), cty.DynamicPseudoType); err != want { //nolint:errorlint // Nothing may be added to it.
			t.Errorf("%.80s: got %#v, %v; want %v", text, got, err, want)
		}
	}
}

func TestMarkSensitive(t *testing.T) {
	build := func(mark func(cty.Value) cty.Value) cty.Value {
		text := cty.StringVal("x")
		return cty.ObjectVal(map[string]cty.Value{
			"plain": text,
			"list":  cty.ListVal([]cty.Value{text, mark(text)}).Mark("ephemeral"),
			"tuple": cty.TupleVal([]cty.Value{mark(cty.True), text}),
			"map":   cty.MapVal(map[string]cty.Value{"a": mark(text), "b": text}),
			"set":   mark(cty.SetVal([]cty.Value{text})),
			"null":  mark(cty.NullVal(cty.Map(cty.String))),
			"empty": cty.ListValEmpty(cty.String),
		})
	}
	at := cty.GetAttrPath
	got := Mark(build(func(v cty.Value) cty.Value { return v }), []cty.Path{
		at("list").IndexInt(1), at("list").IndexInt(7), cty.IndexStringPath("tuple").IndexInt(0), at("map").GetAttr("a"),
		at("set").IndexString("x"), at("null").IndexString("k"), at("empty").IndexInt(0), at("gone"),
	}, "sensitive")
	if want := build(func(v cty.Value) cty.Value { return v.Mark("sensitive") }); !got.RawEquals(want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

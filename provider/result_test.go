package provider

import (
	"bytes"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"google.golang.org/protobuf/proto"

	"github.com/tflease/tflease/internal/host/wire"
	leafschema "github.com/tflease/tflease/internal/leaf/schema"
)

func evaluate(src string) cty.Value {
	return mustPass(mustPass(hclsyntax.ParseExpression([]byte(src), "", hcl.InitialPos)).Value(nil))
}

func TestKept(t *testing.T) {
	set := cty.Set(cty.Object(map[string]cty.Type{"a": cty.Number, "b": cty.Number}))
	for _, test := range []struct {
		want, got string
		ty        cty.Type
		kept      bool
	}{
		{want: `null`, got: `1`, kept: true},
		{want: `1`, got: `null`},
		{want: `1`, got: `"1"`},
		{want: `[]`, got: `null`, kept: true},
		{want: `[1]`, got: `null`},
		{want: `[1, 2]`, got: `[2, 1]`},
		{want: `[1]`, got: `[1, 2]`},
		{want: `[1]`, got: `{ a = 1 }`},
		{want: `{ a = 1 }`, got: `{ b = 1 }`},
		{want: `[{ a = 1, b = null }]`, got: `[{ a = 1, b = 2 }]`, kept: true},
		{want: `[{ a = null, b = 1 }, { a = null, b = 2 }]`, got: `[{ a = 9, b = 1 }, { a = 1, b = 2 }]`, ty: set, kept: true},
		{want: `[{ a = null, b = 1 }, { a = null, b = 2 }]`, got: `[{ a = 9, b = 1 }, { a = 1, b = 3 }]`, ty: set},
	} {
		want, got := evaluate(test.want), evaluate(test.got)
		if test.ty != cty.NilType {
			want, got = must(convert.Convert(want, test.ty)), must(convert.Convert(got, test.ty))
		}
		if kept(want, got) != test.kept {
			t.Errorf("kept(%s, %s) = %v", test.want, test.got, !test.kept)
		}
	}
}

// sampleBlock has a sensitive attribute under each way of nesting.
func sampleBlock() *wire.Block {
	inner := &wire.Block{Attributes: []*wire.Attribute{{Name: "key", Type: []byte(`"string"`), Optional: true, Sensitive: true}}}
	return &wire.Block{
		Attributes: []*wire.Attribute{
			{Name: "any", Type: []byte(`"dynamic"`), Optional: true},
			{Name: "map", Optional: true, NestedType: &wire.NestedType{Nesting: int32(NestingMap), Attributes: inner.GetAttributes()}},
		},
		BlockTypes: []*wire.NestedBlock{
			{TypeName: "list", Nesting: int32(NestingList), Block: inner},
			{TypeName: "set", Nesting: int32(NestingSet), Block: inner},
			{TypeName: "group", Nesting: int32(NestingGroup), Block: inner},
		},
	}
}

func TestMarksOnResult(t *testing.T) {
	schema := must(decodeBlock(sampleBlock(), 0))
	c := mustPass(newConfiguration(schema, cty.ObjectVal(members{
		"any":   cty.ObjectVal(members{"gone": cty.True.Mark("moved")}),
		"group": cty.ObjectVal(members{"key": cty.StringVal("g").Mark("mine")}),
	})))
	result := must(c.decodeResult(&wire.DynamicValue{Json: []byte(`{"any": {"type": "bool", "value": true},
		"map": {"k": {"key": "m"}}, "list": [{"key": "l"}], "set": [{"key": "s"}], "group": {"key": "g"}}`)}))
	c.marks = append(c.marks, leafschema.SensitivePaths(schema, result)...)
	keyed := func(v cty.Value) cty.Value { return cty.ObjectVal(members{"key": v}) }
	want := cty.ObjectVal(members{
		"any":   cty.True.Mark("moved"),
		"map":   cty.MapVal(members{"k": keyed(cty.StringVal("m").Mark(Sensitive))}),
		"list":  cty.ListVal([]cty.Value{keyed(cty.StringVal("l").Mark(Sensitive))}),
		"set":   cty.SetVal([]cty.Value{keyed(cty.StringVal("s"))}).Mark(Sensitive),
		"group": keyed(cty.StringVal("g").Mark(Sensitive).Mark("mine")),
	})
	if got := c.restoreMarks(result); !got.RawEquals(want) {
		t.Errorf("got %#v\nwant %#v", got, want)
	}
}

func TestNullBlocksBecomeEmpty(t *testing.T) {
	schema := must(decodeBlock(sampleBlock(), 0))
	nulls := make(members)
	for name, ty := range schema.ImpliedType().AttributeTypes() {
		nulls[name] = cty.NullVal(ty)
	}
	got, want := mustPass(newConfiguration(schema, cty.ObjectVal(nulls))), mustPass(newConfiguration(schema, cty.NilVal))
	if !got.value.RawEquals(want.value) || got.value.GetAttr("list").IsNull() {
		t.Errorf("got %#v\nwant %#v", got.value, want.value)
	}
}

func TestChangedCopyOfSchema(t *testing.T) {
	schema := *must(decodeBlock(sampleBlock(), 0))
	schema.Blocks = nil
	if ty := schema.ImpliedType(); ty.HasAttribute("list") {
		t.Errorf("the copy has the original's type: %#v", ty)
	}
}

// badResults would each crash, or get past, cty's decoder alone.
var badResults = map[string]string{
	"empty object": "\x80",
	"huge list":    "\x85\xa4list\xdd\xff\xff\xff\xff",
	"mixed list":   "\x85\xa3any\x92\xc4\x12[\"list\",\"dynamic\"]\x92\x92\xc4\x06\"bool\"\xc3\x92\xc4\x08\"number\"\x01\xa3map\xc0\xa4list\xc0\xa3set\xc0\xa5group\xc0",
	"NaN":          "\x85\xa3any\x92\xc4\x08\"number\"\xcb\x7f\xf8\x00\x00\x00\x00\x00\x01\xa3map\xc0\xa4list\xc0\xa3set\xc0\xa5group\xc0",
	"deep":         "\x85\xa3any" + strings.Repeat("\x92\xc4\x09\"dynamic\"", maxValueDepth) + "\xc0\xa3map\xc0\xa4list\xc0\xa3set\xc0\xa5group\xc0",
}

func TestBadResults(t *testing.T) {
	c := mustPass(newConfiguration(must(decodeBlock(sampleBlock(), 0)), cty.NilVal))
	for name, encoded := range badResults {
		if _, err := c.decodeResult(&wire.DynamicValue{Msgpack: []byte(encoded)}); err == nil || err.Error() != errMismatch.Error() {
			t.Errorf("%s: error = %v", name, err)
		}
	}
}

func TestBadSchemas(t *testing.T) {
	deep := &wire.Block{}
	for range maxSchemaDepth + 1 {
		deep = &wire.Block{BlockTypes: []*wire.NestedBlock{{TypeName: "b", Nesting: int32(NestingSingle), Block: deep}}}
	}
	typed := func(ty string) *wire.Block {
		return &wire.Block{Attributes: []*wire.Attribute{{Name: "a", Type: []byte(ty)}}}
	}
	twice := typed(`"bool"`)
	twice.BlockTypes = []*wire.NestedBlock{{TypeName: "a", Nesting: int32(NestingSingle)}}
	for block, want := range map[*wire.Block]string{
		deep:                         "nested more than",
		twice:                        "declared twice",
		typed(``):                    "invalid type",
		typed(`["object",{},["x"]]`): "invalid type",
		{BlockTypes: []*wire.NestedBlock{{TypeName: "b"}}}:                                                       "unknown nesting mode 0",
		{Attributes: []*wire.Attribute{{Name: "a", NestedType: &wire.NestedType{Nesting: int32(NestingGroup)}}}}: "unknown nesting mode 5",
	} {
		if _, err := decodeBlock(block, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

// Protocol 5 has write_only under the number of protocol 6's nested_type.
func TestWriteOnlyIsNoNestedType(t *testing.T) {
	var attr wire.Attribute
	must(0, wire.Unmarshal([]byte("\x12\x06\"bool\"\x50\x01"), &attr))
	if a := must(decodeAttribute(&attr, 0)); a.Nested != nil || a.Type != cty.Bool {
		t.Errorf("decoded %+v", a)
	}
}

// checkSchema requires that an empty block, if the schema allows one, decodes
// to a configuration that can be sent, and read back.
func checkSchema(t *testing.T, schema *Schema) {
	t.Helper()
	if errs := hcldec.ImpliedType(schema.Spec()).TestConformance(schema.ImpliedType()); errs != nil {
		t.Fatalf("Spec and ImpliedType disagree: %v", errors.Join(errs...))
	}
	value, diags := hcldec.Decode(parseBody(""), schema.Spec(), nil)
	if diags.HasErrors() {
		return
	}
	c, diags := newConfiguration(schema, value)
	wantNone(t, diags)
	result, err := c.decodeResult(c.encoded)
	if err == nil {
		err = c.checkKept(result)
	}
	if err != nil {
		t.Fatalf("%#v read back: %v", c.value, err)
	}
}

func FuzzSchema(f *testing.F) {
	f.Add(must(proto.Marshal(&wire.Schema{Block: sampleBlock()})))
	for nesting := NestingSingle; nesting <= NestingGroup; nesting++ {
		f.Add(must(proto.Marshal(&wire.Schema{Block: &wire.Block{
			Attributes: []*wire.Attribute{{Name: "a", Type: []byte(`["object",{"x":["set","number"],"y":["tuple",["dynamic"]]},["x"]]`)}},
			BlockTypes: []*wire.NestedBlock{{TypeName: "b", Nesting: int32(nesting), Block: sampleBlock(), MaxItems: 1}},
		}})))
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if schema, err := decodeSchema(encoded); err == nil {
			checkSchema(t, schema.schema)
		}
	})
}

func FuzzReply(f *testing.F) {
	c := mustPass(newConfiguration(must(decodeBlock(sampleBlock(), 0)), cty.ObjectVal(members{
		"any": evaluate(`{ k = [1, "two"] }`).Mark("mine"), "map": evaluate(`{ k = { key = "m" } }`),
		"list": evaluate(`[{ key = "l" }]`), "set": evaluate(`[{ key = "s" }, {}]`),
	})))
	rest := must(proto.Marshal(&wire.OpenResponse{RenewAt: &wire.Timestamp{Seconds: 1}, Diagnostics: []*wire.Diagnostic{{
		Attribute: &wire.AttributePath{Steps: []*wire.PathStep{
			{Selector: &wire.PathStep_AttributeName{AttributeName: "list"}}, {Selector: &wire.PathStep_ElementKeyInt{}},
		}},
	}}}))
	f.Add(rest, c.encoded.GetMsgpack(), []byte{})
	f.Add(rest, []byte{}, []byte(`{"any": {"type": ["set", "number"], "value": [1.5]}, "set": [{"key": "s"}]}`))
	for _, encoded := range badResults {
		f.Add([]byte{}, []byte(encoded), []byte{})
	}
	body := parseBody(`list { key = "l" }`)

	// The value comes apart from its message, whose lengths most mutations would break.
	f.Fuzz(func(t *testing.T, rest, msgpack, json []byte) {
		var response wire.OpenResponse
		if wire.Unmarshal(rest, &response) == nil {
			for _, d := range pointAt(body, wire.Diagnostics(response.GetDiagnostics(), providerFault)) {
				if d.Severity == hcl.DiagInvalid || d.Summary == "" || d.Subject == nil {
					t.Errorf("an incomplete diagnostic: %#v", d)
				}
			}
			if at := response.GetRenewAt().Time(); at.Year() < 0 || at.Year() > 10000 {
				t.Errorf("renewal at %v", at)
			}
		}
		result, err := c.decodeResult(&wire.DynamicValue{Msgpack: msgpack, Json: json})
		if err != nil {
			if !slices.ContainsFunc([]error{errNull, errUnknown, errMismatch}, func(ours error) bool { return err.Error() == ours.Error() }) {
				t.Errorf("an error that may quote the result: %v", err)
			}
			return
		}
		if !result.IsWhollyKnown() || result.IsNull() {
			t.Errorf("accepted %#v", result)
		}
		_ = c.checkKept(result)
		marked := *c
		marked.marks = slices.Concat(c.marks, leafschema.SensitivePaths(c.schema, result))
		if !marked.restoreMarks(result).GetAttr("any").HasMark("mine") {
			t.Errorf("the mark is lost on %#v", result)
		}
	})
}

func TestLogs(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		var logs bytes.Buffer
		f := startFake(t, protocol, WithStopTimeout(patience), WithLogger(slog.New(slog.NewTextHandler(&logs, &slog.HandlerOptions{Level: levelTrace}))))
		wantNone(t, f.Stop())
		<-f.output[0].done
		for _, want := range []string{`level=DEBUG-4 msg="Received request" provider=`, "tf_rpc=Configure"} {
			if !strings.Contains(logs.String(), want) {
				t.Errorf("no %q in:\n%s", want, &logs)
			}
		}
	})
}

func TestLogLevels(t *testing.T) {
	if got, want := logEnv(t.Context(), nil, "terraform-provider-google-beta_v7.0.0_x5"), []string{"TF_LOG_SDK=off", "TF_LOG_PROVIDER_GOOGLE_BETA=off"}; !slices.Equal(got, want) {
		t.Errorf("with no logger: %q", got)
	}
	if got := logEnv(t.Context(), slog.New(slog.NewTextHandler(nil, nil)), "other"); !slices.Equal(got, []string{"TF_LOG_SDK=info"}) {
		t.Errorf("with a logger: %q", got)
	}
	for line, want := range map[string]slog.Level{
		"2026/01/02 15:04:05 [WARN] text":      slog.LevelWarn,
		`{"@level":"error","@message":"text"}`: slog.LevelError,
		`{"@message":7}`:                       slog.LevelDebug,
		"text [ERROR]":                         slog.LevelDebug,
	} {
		if got, _, _ := parseLogLine(line); got != want {
			t.Errorf("%s: level %v, want %v", line, got, want)
		}
	}
}

package state

import (
	"fmt"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/leaf/marks"
)

func withResources(resources ...string) string {
	return `{"version": 4, "resources": [` + strings.Join(resources, ",") + `]}`
}

func resource(module, instances string) string {
	return fmt.Sprintf(`{"module": %q, "mode": "managed", "type": "terraform_data", "name": "thing", "instances": [%s]}`, module, instances)
}

var keyedState = withResources(
	resource("", `{"index_key": 10, "attributes": {"id": "ten"}}, {"index_key": 2, "deposed": "00000001", "attributes": {"id": "old"}},
		{"index_key": 2, "status": "tainted", "attributes": {"id": "two"}}, {"index_key": 3, "deposed": "00000002", "attributes": {"id": "old"}}`),
	`{"mode": "data", "type": "terraform_data", "name": "thing", "instances": [{"attributes": {"id": "data"}}]}`,
	resource(`module.a["k"].module.b[0]`, `{"index_key": "y", "attributes": {"id": "y"}}, {"index_key": "0", "attributes": {"id": "text"}}`),
	resource(`module.a["\u00e9\"$${x}"]`, `{"attributes": {"id": "escaped"}}`),
	resource(`module.empty`, ``),
)

func TestInstances(t *testing.T) {
	s := parsed(t, keyedState)
	var root addrs.ModuleInstance
	for module, want := range map[addrs.ModuleInstance]string{
		root: "[2]=two [10]=ten ",
		root.Child("a", addrs.StringKey("k")).Child("b", addrs.IntKey(0)): `["0"]=text ["y"]=y `,
		root.Child("a", addrs.StringKey(`é"${x}`)):                        "<nil>=escaped ",
		root.Child("a", addrs.StringKey("k")):                             "",
		root.Child("empty", addrs.NoKey):                                  "",
	} {
		got := ""
		for _, instance := range s.Instances(module, thing) {
			v, _ := instance.Value(t.Context(), Builtin)
			got += fmt.Sprintf("%v=%s ", instance.Key, v.GetAttr("id").AsString())
		}
		if got != want {
			t.Errorf("in %q: got %s, want %s", module, got, want)
		}
	}
}

const wrapped = `{"value": {"user": "u", "keys": ["a", "` + secret + `"]}, "type": ["object", {"user": "string", "keys": ["list", "string"]}]}`

var sensitiveState = withResources(resource("", `{
	"attributes": {"id": "i", "input": `+wrapped+`, "output": `+wrapped+`, "triggers_replace": null},
	"sensitive_attributes": [[{"type": "get_attr", "value": "input"}, {"type": "index", "value": {"value": "keys", "type": "string"}},
		{"type": "index", "value": {"value": 1, "type": "number"}}]]}`))

func TestSensitivePaths(t *testing.T) {
	with := func(mark marks.Mark) cty.Value {
		return cty.ObjectVal(map[string]cty.Value{
			"user": cty.StringVal("u"), "keys": cty.ListVal([]cty.Value{cty.StringVal("a"), cty.StringVal(secret).Mark(mark)}),
		})
	}
	want := cty.ObjectVal(map[string]cty.Value{
		"id": cty.StringVal("i"), "input": with(marks.Sensitive), "output": with(marks.Copied), "triggers_replace": cty.NullVal(cty.DynamicPseudoType),
	})
	got, diags := parsed(t, sensitiveState).Instances(addrs.ModuleInstance{}, thing)[0].Value(t.Context(), Builtin)
	if diags != nil || !got.RawEquals(want) {
		t.Errorf("got %#v, %v", got, diags)
	}
}

func TestNewerAttributesOfTerraformData(t *testing.T) {
	s := parsed(t, withResources(resource("", `{
		"attributes": {"id": "i", "store": {"input": null, "replace": false, "version": 2, "sensitive_output": {"value": "s", "type": "string"}}},
		"sensitive_attributes": [[{"type": "get_attr", "value": "store"}, {"type": "get_attr", "value": "sensitive_output"}]]}`)))
	want := cty.ObjectVal(map[string]cty.Value{
		"input": cty.NullVal(cty.DynamicPseudoType), "replace": cty.False, "version": cty.NumberIntVal(2), "sensitive_output": cty.StringVal("s").Mark(marks.Sensitive),
	})
	got, diags := s.Instances(addrs.ModuleInstance{}, thing)[0].Value(t.Context(), Builtin)
	if diags != nil || !got.GetAttr("store").RawEquals(want) {
		t.Errorf("got %#v, %v", got, diags)
	}
}

var badStates = map[string]string{
	"{\n\"version\": 4,\n\"x\": hunter2}":                   "not valid JSON at line 3",
	stateWith(secret)[:120]:                                 "cut short",
	stateWith("a") + stateWith("b"):                         "not valid JSON at line 4",
	stateWith("caf\u00e9")[:60] + "\xe9":                    "not text in UTF-8",
	`["hunter2"]`:                                           "wrong type",
	`{"version": "hunter2"}`:                                "wrong type",
	`{}`:                                                    `no "version"`,
	`{"format_version": "1.0", "values": {}}`:               "show -json",
	`{"version": 3, "backend": {"type": "pg"}}`:             "record of a backend",
	`{"version": 3, "modules": []}`:                         "old format 3",
	`{"version": 5}`:                                        "format 5",
	`{"encryption_version": "v0", "encrypted_data": "abc"}`: "is encrypted",

	withResources(resource(`module.a["hunter2\`, ""), resource("", "")): "number 1 has an invalid module",
	withResources(resource("", ""), resource("", "")):                   "number 2 repeats",
	withResources(resource("", `{"index_key": ["hunter2"]}`)):           "index_key",
	withResources(resource("", `{"index_key": 1.5}`)):                   "index_key",
	withResources(resource("", `{}, {}`)):                               "same key",
}

func TestBadState(t *testing.T) {
	for text, want := range badStates {
		_, err := Parse([]byte(text), "here", nil)
		wantError(t, err, want)
	}
}

func TestBadInstance(t *testing.T) {
	for text, want := range map[string]string{
		`{"attributes_flat": {"id": "hunter2"}}`:                                              "Terraform 0.11",
		`{"attributes": null}`:                                                                "no attributes",
		`{"attributes": {"input": "hunter2"}}`:                                                "does not have the type",
		`{"attributes": {}, "schema_version": 1}`:                                             "version 1",
		`{"attributes": {}, "sensitive_attributes": ["hunter2"]}`:                             "no telling",
		`{"attributes": {}, "sensitive_attributes": [[{"type": "new", "value": "hunter2"}]]}`: "no telling",
	} {
		s := parsed(t, withResources(resource("", text)))
		_, diags := s.Instances(addrs.ModuleInstance{}, thing)[0].Value(t.Context(), Builtin)
		wantError(t, diags, want)
	}
}

// FuzzState looks for panics, and for errors that quote a value.
func FuzzState(f *testing.F) {
	for text := range badStates {
		f.Add(text)
	}
	f.Add(keyedState)
	f.Add(sensitiveState)
	f.Add(stateWith("a"))
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Parse([]byte(text), "here", nil)
		if err != nil {
			if strings.Contains(err.Error(), "hunter2") {
				t.Fatal(err)
			}
			return
		}
		_, _ = s.outputValues() // Its error names an output, which the fuzzer can call anything.
		for key, instances := range s.resources {
			for _, instance := range instances {
				_, diags := instance.Value(t.Context(), Builtin)
				if key.typeName == thing.Type && strings.Contains(diags.Error(), "hunter2") {
					t.Fatal(diags)
				}
			}
		}
	})
}

// BenchmarkOneValue reads one value out of states of three shapes, each in two sizes.
func BenchmarkOneValue(b *testing.B) {
	attributes := `"attributes": {"id": "i", "input": ` + wrapped + `, "note": "` + strings.Repeat("x", 300) + `"}`
	many := func(n int, format string) string {
		parts := make([]string, n)
		for i := range parts {
			parts[i] = fmt.Sprintf(format, i)
		}
		return strings.Join(parts, ",\n")
	}
	for name, shape := range map[string]func(n int) string{
		"modules": func(n int) string {
			return withResources(resource("", "{"+attributes+"}"), many(n*5/6, resource(`module.m["%d"]`, "{"+attributes+"}")))
		},
		"instances": func(n int) string { return withResources(resource("", many(n, `{"index_key": %d, `+attributes+"}"))) },
		"one map": func(n int) string {
			entries := many(n, `"k%d": "`+strings.Repeat("x", 360)+`"`)
			paths := many(n, `[{"type": "get_attr", "value": "input"}, {"type": "index", "value": {"value": "k%d", "type": "string"}}]`)
			return withResources(resource("", `{"attributes": {"input": {"type": ["map", "string"], "value": {`+entries+`}}}, "sensitive_attributes": [`+paths+"]}"))
		},
	} {
		for _, n := range []int{10_000, 100_000} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				data := []byte(shape(n))
				b.SetBytes(int64(len(data)))
				for b.Loop() {
					s, err := Parse(data, "here", nil)
					if err != nil {
						b.Fatal(err)
					}
					if _, diags := s.Instances(addrs.ModuleInstance{}, thing)[0].Value(b.Context(), Builtin); diags != nil {
						b.Fatal(diags)
					}
				}
			})
		}
	}
}

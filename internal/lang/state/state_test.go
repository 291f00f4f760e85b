package state

import (
	"fmt"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/provider"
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
	s := must(parse([]byte(keyedState), "here"))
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
	input := cty.ObjectVal(map[string]cty.Value{
		"user": cty.StringVal("u"), "keys": cty.ListVal([]cty.Value{cty.StringVal("a"), cty.StringVal(secret).Mark(provider.Sensitive)}),
	})
	want := cty.ObjectVal(map[string]cty.Value{
		"id": cty.StringVal("i"), "input": input, "output": input, "triggers_replace": cty.NullVal(cty.DynamicPseudoType),
	})
	got, diags := must(parse([]byte(sensitiveState), "here")).Instances(addrs.ModuleInstance{}, thing)[0].Value(t.Context(), Builtin)
	if diags != nil || !got.RawEquals(want) {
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
	`{"encryption_version": "v0", "encrypted_data": "abc"}`: "is encrypted, and neither",

	withResources(resource(`module.a["hunter2\`, ""), resource("", "")): "number 1 has an invalid module",
	withResources(resource("", ""), resource("", "")):                   "number 2 repeats",
	withResources(resource("", `{"index_key": ["hunter2"]}`)):           "index_key",
	withResources(resource("", `{"index_key": 1.5}`)):                   "index_key",
	withResources(resource("", `{}, {}`)):                               "same key",
}

func TestBadState(t *testing.T) {
	f := newFolder(t, "")
	for text, want := range badStates {
		path := f.write("terraform.tfstate", text)
		f.refuses(want, path)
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
		s := must(parse([]byte(withResources(resource("", text))), "here"))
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
		s, err := parse([]byte(text), "here")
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
				f, text := newFolder(b, ""), shape(n)
				f.write("terraform.tfstate", text)
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					s, diags := f.reader().Root(b.Context())
					if diags == nil {
						_, diags = s.Instances(addrs.ModuleInstance{}, thing)[0].Value(b.Context(), Builtin)
					}
					if diags != nil {
						b.Fatal(diags)
					}
				}
			})
		}
	}
}

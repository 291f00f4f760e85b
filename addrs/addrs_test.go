package addrs_test

import (
	"cmp"
	"encoding"
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
)

// table returns each input with its canonical form, or "" for an error.
func table(t testing.TB) map[string]string {
	data, err := os.ReadFile("testdata/addresses.tsv")
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string]string{
		"resource.var.x":                          "resource.var.x",
		"resource.data.x":                         "resource.data.x",
		"module.a.resource.module.x":              "module.a.resource.module.x",
		"module.module.data.data.data":            "module.module.data.data.data",
		"module.a.local.x":                        "",
		"t.n[0][1]":                               "",
		"t.n[1e999999999]":                        "",
		"t.n[\"\xf0\x88\x98\x80\"]":               "",
		"module.a[\"\xed\xa0\x80\"].t.n":          "",
		"t.n[\"\xf4\x90\x80\x80\"]":               "",
		"t.n[1e-999]":                             "",
		strings.Repeat("module.a.", 1001) + "t.n": "",
	}
	for line := range strings.Lines(string(data)) {
		if line[0] == '#' {
			continue
		}
		quoted, want, _ := strings.Cut(strings.TrimSpace(line), "\t")
		in, err := strconv.Unquote(quoted)
		if err != nil {
			t.Fatal(line, err)
		}
		rows[in], err = strconv.Unquote(want)
		if err != nil && want != "error" {
			t.Fatal(line, err)
		}
	}
	return rows
}

func mustParse(t *testing.T, s string) addrs.AbsResourceInstance {
	t.Helper()
	addr, diags := addrs.ParseAbsResourceInstance(s)
	if diags.HasErrors() {
		t.Fatalf("%q: %v", s, diags)
	}
	return addr
}

func TestParseAndPrint(t *testing.T) {
	for in, want := range table(t) {
		addr, diags := addrs.ParseAbsResourceInstance(in)
		switch {
		case want == "":
			if !diags.HasErrors() || diags[0].Subject == nil || addr != (addrs.AbsResourceInstance{}) {
				t.Errorf("%q gave %v, %v; want the zero address and an error with a range", in, addr, diags)
			}
		case diags.HasErrors() || addr.String() != want:
			t.Errorf("%q gave %q, %v; want %q", in, addr, diags, want)
		}
	}
}

func TestOrder(t *testing.T) {
	sorted := []string{
		"z.z", "data.a.a", "ephemeral.a.b", "ephemeral.b.a", "ephemeral.b.a[2]", "ephemeral.b.a[10]",
		`ephemeral.b.a[""]`, `ephemeral.b.a["10"]`, `ephemeral.b.a["2"]`, "ephemeral.b.b",
		"module.a.t.n", "module.a.module.z.t.n", "module.a[2].t.n", "module.a[256].t.n",
		`module.a["aa"].t.n`, `module.a["b"].t.n`, "module.aa.t.n", "module.b.t.n",
	}
	for i, a := range sorted {
		for j, b := range sorted {
			if got := mustParse(t, a).Compare(mustParse(t, b)); got != cmp.Compare(i, j) {
				t.Errorf("Compare(%s, %s) = %d", a, b, got)
			}
		}
	}
	blocks := []string{"z.z", "data.a.a", "module.a.z.z", "module.a.module.z.t.n", "module.aa.t.n", "module.b.t.n"}
	for i, a := range blocks {
		for j, b := range blocks {
			if got := mustParse(t, a).ConfigResource().Compare(mustParse(t, b).ConfigResource()); got != cmp.Compare(i, j) {
				t.Errorf("Compare(%s, %s) = %d", a, b, got)
			}
		}
	}
	root := addrs.RootModuleInstance
	if root.Child("a", addrs.IntKey(-1)).Compare(root.Child("a", addrs.IntKey(0))) >= 0 {
		t.Error("a negative key does not sort first")
	}
}

func TestPartsComeBack(t *testing.T) {
	long := strings.Repeat("x.\x00", 100)
	want := map[string]addrs.InstanceKey{"a": addrs.IntKey(-7), "b": addrs.NoKey, long: addrs.StringKey(long)}
	names := slices.Sorted(maps.Keys(want))
	instance, module := addrs.RootModuleInstance, addrs.RootModule
	if !instance.IsRoot() || !module.IsRoot() || instance.Module() != module {
		t.Fatal("the zero values are not the root")
	}
	for _, name := range names {
		instance, module = instance.Child(name, want[name]), module.Child(name)
	}
	if got := maps.Collect(instance.Steps()); !maps.Equal(got, want) {
		t.Errorf("steps = %v", got)
	}
	if got := slices.Collect(module.Steps()); !slices.Equal(got, names) || instance.Module() != module || module.IsRoot() {
		t.Errorf("module = %q", got)
	}
}

func TestConfigResource(t *testing.T) {
	addr := mustParse(t, `module.a["x"].module.b[1].ephemeral.t.n[3]`)
	want, diags := addrs.ParseConfigResource("module.a.module.b.ephemeral.t.n")
	var got addrs.ConfigResource
	if n := testing.AllocsPerRun(10, func() { got = addr.ConfigResource() }); n != 0 || got != want || diags != nil {
		t.Errorf("got %v with %v allocations, want %v (%v)", got, n, want, diags)
	}
}

func TestText(t *testing.T) {
	for _, tc := range []struct {
		addr interface {
			encoding.TextMarshaler
			encoding.TextUnmarshaler
		}
		good, bad string
	}{
		{new(addrs.Module), "module.a.module.b", "module.a[0]"},
		{new(addrs.ModuleInstance), `module.a["x"]`, "module.a.t.n"},
		{new(addrs.Resource), "data.t.n", "data.t.n[0]"},
		{new(addrs.ResourceInstance), "data.t.n[0]", "module.a.t.n"},
		{new(addrs.ConfigResource), "module.a.t.n", "module.a[0].t.n"},
		{new(addrs.AbsResourceInstance), "module.a[0].t.n[1]", "module.a"},
	} {
		for _, text := range []string{tc.good, ""} {
			if err := tc.addr.UnmarshalText([]byte(text)); err != nil {
				t.Errorf("%T %q: %v", tc.addr, text, err)
			}
			if tc.addr.UnmarshalText([]byte(tc.bad)) == nil {
				t.Errorf("%T accepted %q", tc.addr, tc.bad)
			}
			if got, err := tc.addr.MarshalText(); string(got) != text || err != nil {
				t.Errorf("%T: got %q, %v; want %q", tc.addr, got, err, text)
			}
		}
	}
	want := map[addrs.AbsResourceInstance]int{mustParse(t, `t.n["a\"b"]`): 1}
	data, err := json.Marshal(want)
	var got map[addrs.AbsResourceInstance]int
	if err != nil || json.Unmarshal(data, &got) != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("as a JSON key: %s, %v, %v", data, got, err)
	}
}

func FuzzAddress(f *testing.F) {
	for _, in := range slices.Sorted(maps.Keys(table(f))) {
		if len(in) < 200 {
			f.Add(in)
		}
	}
	f.Fuzz(func(t *testing.T, in string) {
		roundTrip := func(addr addrs.AbsResourceInstance) {
			if again := mustParse(t, addr.String()); again != addr || again.Compare(addr) != 0 {
				t.Fatalf("%q: %s came back as %s", in, addr, again)
			}
		}
		if addr, diags := addrs.ParseAbsResourceInstance(in); !diags.HasErrors() {
			roundTrip(addr)
		}
		// The same text as a key reaches escapes that few parsed inputs do.
		key := addrs.StringKey(cty.NormalizeString(strings.ToValidUTF8(in, "?")))
		roundTrip(addrs.Resource{Type: "t", Name: "n"}.Instance(key).Absolute(addrs.RootModuleInstance.Child("m", key)))
	})
}

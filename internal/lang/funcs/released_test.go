package funcs

import (
	"testing"

	"github.com/hashicorp/hcl/v2"
)

// go.mod allows older libraries than the first release had. These are the results
// that differ between their versions, as that release gave them.
func TestResultsDoNotDependOnLibraryVersions(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{"a": "", "a.bak": "", "a]": "", "a,": "", "a}": ""})
	ctx := &hcl.EvalContext{Functions: Table(dir, testMarks)}
	for src, want := range map[string]string{
		`[signum(1e30), signum(-1e30), signum(0)]`:                                                          `[1,-1,0]`,
		`yamldecode("a: &a {x: 1, z: }\nb: &b {x: 2}\nc: {x: 0, <<: [*a, *b, {w: on}], v: '1'}").c`:         `{"v":"1","w":true,"x":2,"z":null}`,
		`yamldecode("a: &a {k: 1}\nl: &l [*a, {j: 2}]\nc:\n  <<: *l # both\n  j: >\n    x\n\n     y\n").c`:  `{"j":"x\n\n y\n","k":1}`,
		`yamldecode("a: &a {k: 1}\nc: {!!merge <<: *a, s: <<, t: 0x1F, u: !!str 1}").c`:                     `{"k":1,"s":"\u003c\u003c","t":31,"u":"1"}`,
		`[for s in ["<<: [1]", "<<: [[{}]]", "<<: [{}]\n---\na: 1", "&a {<<: [*a]}"] : can(yamldecode(s))]`: `[false,false,false,false]`,
		`yamldecode("a: {'<<': {x: 1}}\nb: {\"<<\": [{x: 1}, {z: 2}]}\nc: {!!str <<: [1]}")`:                `{"a":{"x":1},"b":{"x":1,"z":2},"c":{"\u003c\u003c":[1]}}`,
		`fileset(".", "a{.bak,}")`:  `["a","a.bak"]`,
		`fileset(".", "a{}")`:       `["a"]`,
		`fileset(".", "a[]x]")`:     `["a]"]`,
		`fileset(".", "a[!],]")`:    `["a}"]`,
		`fileset(".", "a{[,}],x}")`: `["a,","a}"]`,
	} {
		if got := evaluate(t, ctx, "jsonencode("+src+")").AsString(); got != want {
			t.Errorf("%s = %s, want %s", src, got, want)
		}
	}
}

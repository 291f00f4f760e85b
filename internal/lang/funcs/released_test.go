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
	ctx := &hcl.EvalContext{Functions: Table(dir)}
	for src, want := range map[string]string{
		`[signum(1e30), signum(-1e30), signum(0)]`: `[1,-1,0]`,
		`fileset(".", "a{.bak,}")`:                 `["a","a.bak"]`,
		`fileset(".", "a{}")`:                      `["a"]`,
		`fileset(".", "a[]x]")`:                    `["a]"]`,
		`fileset(".", "a[!],]")`:                   `["a}"]`,
		`fileset(".", "a{[,}],x}")`:                `["a,","a}"]`,
	} {
		if got := evaluate(t, ctx, "jsonencode("+src+")").AsString(); got != want {
			t.Errorf("%s = %s, want %s", src, got, want)
		}
	}
}

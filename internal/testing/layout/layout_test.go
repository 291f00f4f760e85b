package layout

import (
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/tflease/tflease/"

// part returns the name that the diagram gives to the part that holds a package.
func part(path string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(path, module), "internal/"), "/")
	return name
}

// dependOnSources opens every folder of the module. The go command caches a
// test's result by the files that the test opens itself, not those of go list.
func dependOnSources(t *testing.T) {
	err := fs.WalkDir(os.DirFS("../../.."), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestDiagramIsTrueToTheImports(t *testing.T) {
	dependOnSources(t)
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	undrawn := []string{"core", "leaf", "fakeprovider", "testing"}
	imports := map[string][]string{}
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		from := part(paths[0])
		if slices.Contains(undrawn, from) {
			continue
		}
		imports[from] = slices.Clone(imports[from])
		for _, path := range paths[1:] {
			if to := part(path); strings.HasPrefix(path, module) && to != from && to != "core" && to != "leaf" {
				imports[from] = append(imports[from], to)
			}
		}
	}

	page, err := os.ReadFile("../../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range regexp.MustCompile(`(?m)^(\S+/) +→((?: \w+)*)  `).FindAllStringSubmatch(string(page), -1) {
		from, drawn := part(row[1]), slices.Sorted(strings.FieldsSeq(row[2]))
		if actual := slices.Compact(slices.Sorted(slices.Values(imports[from]))); !slices.Equal(drawn, actual) {
			t.Errorf("%s imports %q, but the diagram says %q", from, actual, drawn)
		}
		delete(imports, from)
		for _, to := range drawn {
			if _, below := imports[to]; !below {
				t.Errorf("%s imports %s, which is not below it", from, to)
			}
		}
	}
	if len(imports) > 0 {
		t.Errorf("the diagram lacks %q", slices.Sorted(maps.Keys(imports)))
	}
}

// The linter sees only what a package imports itself.
func TestNothingBelowTheEvaluatorStartsAProcess(t *testing.T) {
	dependOnSources(t)
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"internal/lang/eval").Output()
	if err != nil {
		t.Fatal(err)
	}
	if imports := strings.Fields(string(listing)); slices.Contains(imports, "os/exec") || !slices.Contains(imports, module+"addrs") {
		t.Errorf("the evaluator imports %q, want addrs and no os/exec among them", imports)
	}
}

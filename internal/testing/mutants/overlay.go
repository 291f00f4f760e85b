package main

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// switchVariable is the environment variable that names the fault to make.
const switchVariable = "TFLEASE_MUTANT"

// mutate returns, by their paths under root, the files that hold all the chosen
// faults at once, so that one build serves them all. A function with a fault
// begins with a faulty copy of its body, which runs if switchVariable names it.
// The error names every mutant that no longer fits the source.
func mutate(root string, chosen []mutant) (map[string][]byte, error) {
	byFile := map[string][]mutant{}
	for _, m := range chosen {
		byFile[m.file] = append(byFile[m.file], m)
	}
	files := map[string][]byte{}
	var errs []error
	for name, mutants := range byFile {
		source, err := os.ReadFile(filepath.Join(root, name))
		if err != nil {
			return nil, err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files[name], err = mutateFile(file, string(source), mutants)
		errs = append(errs, err)
		files[path.Join(path.Dir(name), "mutant.go")] = fmt.Appendf(nil,
			"package %s\n\nimport \"os\"\n\nvar activeMutant = os.Getenv(%q)\n", file.Name, switchVariable)
	}
	return files, errors.Join(errs...)
}

func mutateFile(file *ast.File, source string, mutants []mutant) ([]byte, error) {
	text := func(from, to token.Pos) string { return source[from-file.FileStart : to-file.FileStart] }
	var out bytes.Buffer
	copied, fits := file.FileStart, map[string]int{}
	for _, decl := range file.Decls {
		fn, ok := decl.(*ast.FuncDecl)
		if !ok {
			continue
		}
		out.WriteString(text(copied, fn.Body.Lbrace+1))
		copied = fn.Body.Lbrace + 1
		body, results := text(fn.Body.Pos(), fn.Body.End()), text(fn.Type.Params.End(), fn.Body.Pos())
		for _, m := range mutants {
			if !strings.Contains(body, m.old) {
				continue
			}
			fits[m.name] += strings.Count(body, m.old)
			call := fmt.Sprintf("func()%s%s()", results, strings.Replace(body, m.old, m.new, 1))
			if fn.Type.Results == nil {
				fmt.Fprintf(&out, "\nif activeMutant == %q {\n%s\nreturn\n}\n", m.name, call)
			} else {
				fmt.Fprintf(&out, "\nif activeMutant == %q {\nreturn %s\n}\n", m.name, call)
			}
		}
	}
	out.WriteString(text(copied, file.FileEnd))
	var errs []error
	for _, m := range mutants {
		if n := fits[m.name]; n != 1 {
			errs = append(errs, fmt.Errorf("%s: %q occurs %d times in the functions of %s, not once; update internal/testing/mutants/mutants.go", m.name, m.old, n, m.file))
		}
	}
	return out.Bytes(), errors.Join(errs...)
}

package main

import (
	"errors"
	"go/parser"
	"go/token"
	"strings"
	"testing"
)

// The engine changes more often than the mutants are run.
func TestMutantsStillApply(t *testing.T) {
	seen := map[string]bool{}
	for _, m := range mutants {
		if seen[m.name] || m.old == m.new {
			t.Errorf("%s is listed twice, or changes nothing", m.name)
		}
		seen[m.name] = true
		mutated, err := m.apply("../../..")
		if err == nil {
			_, err = parser.ParseFile(token.NewFileSet(), m.file, mutated, 0)
		}
		if err != nil {
			t.Errorf("%s: %v", m.name, err)
		}
	}
}

func TestPatternMustMatchOnce(t *testing.T) {
	for _, old := range []string{"no such" + " text", "func "} {
		if _, err := (mutant{file: "main.go", old: old}).apply("."); err == nil || !strings.Contains(err.Error(), "not once") {
			t.Errorf("pattern %q: got %v, want an error", old, err)
		}
	}
}

func TestOnlyABreachIsACatch(t *testing.T) {
	failed := errors.New("exit status 1")
	const breach = "seed 7 breaks C1: lease0: got 2 Close calls"
	if got, err := readVerdict("    sim_test.go:1: "+breach+"\n\nschedule", failed); got != breach || err != nil {
		t.Errorf("a breach gives %q, %v", got, err)
	}
	if _, err := readVerdict("PASS", nil); !errors.Is(err, errSurvived) {
		t.Errorf("a pass gives %v", err)
	}
	if _, err := readVerdict("panic: nil pointer dereference", failed); !errors.Is(err, failed) {
		t.Errorf("a crash gives %v", err)
	}
}

func TestUnknownName(t *testing.T) {
	if err := run(t.Context(), []string{"nonesuch"}); err == nil || !strings.Contains(err.Error(), `"nonesuch"`) {
		t.Errorf("got %v, want an error that names it", err)
	}
}

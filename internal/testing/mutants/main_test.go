package main

import (
	"errors"
	"strings"
	"testing"
)

// Whether the patterns fit the engine is left to the command, so that renaming
// something there breaks no test.
func TestMutantsAreDistinct(t *testing.T) {
	seen := map[string]bool{}
	for _, m := range mutants {
		if seen[m.name] || m.old == m.new {
			t.Errorf("%s is listed twice, or changes nothing", m.name)
		}
		seen[m.name] = true
	}
}

func TestPatternMustMatchOnce(t *testing.T) {
	_, err := mutate(".", []mutant{
		{name: "absent", file: "main.go", old: "no such text"},
		{name: "fitting", file: "main.go", old: "os.Exit(1)"},
		{name: "ambiguous", file: "main.go", old: "err != nil"},
	})
	if err == nil || strings.Count(err.Error(), "not once") != 2 || strings.Contains(err.Error(), "fitting") {
		t.Errorf("got %v, want an error for each of the other two", err)
	}
}

func TestOnlyABreachIsACatch(t *testing.T) {
	failed := errors.New("exit status 1")
	const breach = "seed 7 breaks C1: lease0: got 2 Close calls"
	if got, err := readVerdict("    sim_test.go:1: "+breach+"\n\nschedule", failed); got != (verdict{7, breach}) || err != nil {
		t.Errorf("a breach gives %v, %v", got, err)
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

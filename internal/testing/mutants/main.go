// Mutants shows that the simulator can fail. It builds the simulator once for
// each of a list of deliberate faults in the engine, and requires it to report
// a breach of the contract every time.
//
// Usage, from the repository's root:
//
//	go run ./internal/testing/mutants [NAME ...]
//
// A fault is made in a temporary copy of its file, which go build -overlay
// puts in the original's place. The checkout is never changed.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// seeds is how many schedules a mutant must survive to count as missed.
const seeds = "20000"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string) (err error) {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "mutants")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	// A simulator that objects to everything would catch every mutant.
	if verdict, err := simulate(ctx, dir, nil); err == nil {
		return fmt.Errorf("in the unchanged source, %s", verdict)
	} else if !errors.Is(err, errSurvived) {
		return fmt.Errorf("the unchanged source: %w", err)
	}
	caught := 0
	for _, m := range chosen {
		verdict, err := m.try(ctx, dir)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			fmt.Printf("FAIL    %-30s %v\n", m.name, err)
		default:
			caught++
			fmt.Printf("caught  %-30s %s\n", m.name, verdict)
		}
	}
	fmt.Printf("%d of %d mutants caught\n", caught, len(chosen))
	if caught < len(chosen) {
		return errors.New("not every mutant was caught")
	}
	return nil
}

func choose(names []string) ([]mutant, error) {
	if len(names) == 0 {
		return mutants, nil
	}
	var chosen []mutant
	for _, name := range names {
		i := slices.IndexFunc(mutants, func(m mutant) bool { return m.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no mutant is named %q; see internal/testing/mutants/mutants.go", name)
		}
		chosen = append(chosen, mutants[i])
	}
	return chosen, nil
}

// apply returns the text of m's file under root, with the fault in it.
func (m mutant) apply(root string) (string, error) {
	source, err := os.ReadFile(filepath.Join(root, m.file))
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), m.old); n != 1 {
		return "", fmt.Errorf("%q occurs %d times in %s, not once; update internal/testing/mutants/mutants.go", m.old, n, m.file)
	}
	return strings.Replace(string(source), m.old, m.new, 1), nil
}

func (m mutant) try(ctx context.Context, dir string) (verdict string, err error) {
	mutated, err := m.apply(".")
	if err != nil {
		return "", err
	}
	file := filepath.Join(dir, "mutated.go")
	if err := os.WriteFile(file, []byte(mutated), 0o600); err != nil {
		return "", err
	}
	return simulate(ctx, dir, map[string]string{m.file: file})
}

// simulate builds the simulator with the given files replaced, runs it, and
// returns the breach that it reports.
func simulate(ctx context.Context, dir string, replace map[string]string) (verdict string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	overlay, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "sim.exe")
	text, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(overlay, text, 0o600); err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", overlay, "-o", binary, "./internal/testing/sim")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("does not compile: %w\n%s", err, out)
	}
	out, err := exec.CommandContext(ctx, binary, "-test.run=^TestSimulation$", "-sim.seeds="+seeds).CombinedOutput()
	return readVerdict(string(out), err)
}

var (
	errSurvived = errors.New("survives " + seeds + " schedules")
	breachLine  = regexp.MustCompile(`seed \d+ breaks [RNCD]\d: .*`)
)

// readVerdict accepts only a breach that the model names. A crash or a hang
// would fail the test too, and say nothing about the model.
func readVerdict(output string, exit error) (string, error) {
	if exit == nil {
		return "", errSurvived
	}
	if line := breachLine.FindString(output); line != "" {
		return line, nil
	}
	return "", fmt.Errorf("the simulator ends without a verdict: %w\n%.1500s", exit, output)
}

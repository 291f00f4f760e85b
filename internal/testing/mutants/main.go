// Mutants shows that the simulator can fail. It builds the simulator once for
// each of a list of deliberate faults in the engine, and requires it to report
// a breach of the contract every time.
//
// Usage, from the repository's root:
//
//	go run ./internal/testing/mutants [NAME ...]
//
// With no names it runs them all, and the unchanged source too, which must pass.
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
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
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

func run(ctx context.Context, names []string) error {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	if err := checkPatterns(".", chosen); err != nil {
		return err
	}

	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	if len(names) == 0 {
		// A simulator that objects to everything would catch every mutant.
		group.Go(func() error {
			if verdict, err := simulate(ctx, nil); err == nil {
				return fmt.Errorf("in the unchanged source, %s", verdict)
			} else if !errors.Is(err, errSurvived) {
				return fmt.Errorf("the unchanged source: %w", err)
			}
			return nil
		})
	}
	var caught atomic.Int32
	for _, m := range chosen {
		group.Go(func() error {
			verdict, err := simulate(ctx, &m)
			switch {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case err != nil:
				fmt.Printf("FAIL    %-32s %v\n", m.name, err)
			default:
				caught.Add(1)
				fmt.Printf("caught  %-32s %s\n", m.name, verdict)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Printf("%d of %d mutants caught\n", caught.Load(), len(chosen))
	if int(caught.Load()) < len(chosen) {
		return errors.New("not every mutant was caught")
	}
	return nil
}

// checkPatterns names every mutant that no longer fits the source under root,
// before any time is spent on building.
func checkPatterns(root string, chosen []mutant) error {
	var errs []error
	for _, m := range chosen {
		if _, err := m.apply(root); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", m.name, err))
		}
	}
	return errors.Join(errs...)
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

// simulate builds the simulator with the fault m, or with none if m is nil,
// runs it, and returns the breach that it reports.
func simulate(ctx context.Context, m *mutant) (verdict string, err error) {
	dir, err := os.MkdirTemp("", "mutant")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	replace := map[string]string{}
	if m != nil {
		mutated, err := m.apply(".")
		if err != nil {
			return "", err
		}
		replace[m.file] = filepath.Join(dir, "mutated.go")
		if err := os.WriteFile(replace[m.file], []byte(mutated), 0o600); err != nil {
			return "", err
		}
	}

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
	out, err := exec.CommandContext(ctx, binary, "-test.run=^TestSimulation$", "-sim.seeds="+seeds, "-sim.shrink=false").CombinedOutput()
	return readVerdict(string(out), err)
}

var (
	errSurvived = errors.New("survives " + seeds + " schedules")
	breachLine  = regexp.MustCompile(`seed \d+ breaks [RNCPD]\d+: .*`)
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

// Mutants shows that the simulator can fail. It runs the simulator once for each
// of a list of deliberate faults in the engine, and requires it to report a breach
// of the contract every time.
//
// Usage, from the repository's root:
//
//	go run ./internal/testing/mutants [NAME ...]
//
// With no names it runs them all. Without a fault, the same seeds must pass. The
// faults are made in temporary copies of their files, which go build -overlay puts
// in the originals' place. The checkout is never changed.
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
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

// seeds is how many schedules a mutant must survive to count as missed.
const seeds = 20000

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
	binary, err := build(ctx, dir, chosen)
	if err != nil {
		return err
	}

	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	caughtAt := make([]int, len(chosen)) // the seed, or 0
	for i, m := range chosen {
		group.Go(func() error {
			v, err := simulate(ctx, binary, m.name, seeds)
			switch {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case err != nil:
				fmt.Printf("FAIL    %-36s %v\n", m.name, err)
			default:
				caughtAt[i] = v.seed
				fmt.Printf("caught  %-36s %s\n", m.name, v.line)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// A simulator that objects to everything would catch every mutant.
	if v, err := simulate(ctx, binary, "", max(slices.Max(caughtAt), 1)); err == nil {
		return fmt.Errorf("without a fault, %s", v.line)
	} else if !errors.Is(err, errSurvived) {
		return fmt.Errorf("without a fault: %w", err)
	}
	caught := len(slices.DeleteFunc(caughtAt, func(seed int) bool { return seed == 0 }))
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

// build makes a simulator in dir that can have any of the chosen faults, and returns its path.
func build(ctx context.Context, dir string, chosen []mutant) (string, error) {
	files, err := mutate(".", chosen)
	if err != nil {
		return "", err
	}
	replace := map[string]string{}
	for name, text := range files {
		replace[name] = filepath.Join(dir, strconv.Itoa(len(replace))+"_"+filepath.Base(name))
		if err := os.WriteFile(replace[name], text, 0o600); err != nil {
			return "", err
		}
	}
	overlay, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "sim.exe")
	text, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(overlay, text, 0o600); err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, "go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", binary, "./internal/testing/sim")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("a mutant does not compile: %w\n%s", err, out)
	}
	return binary, nil
}

// simulate runs so many seeds with the named fault, or with none, and returns the first breach.
func simulate(ctx context.Context, binary, fault string, seeds int) (verdict, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, "-test.run=^TestSimulation$", "-sim.seeds="+strconv.Itoa(seeds), "-sim.shrink=false")
	cmd.Env = append(os.Environ(), switchVariable+"="+fault)
	out, err := cmd.CombinedOutput()
	return readVerdict(string(out), err)
}

// A verdict is a breach that the simulator has reported.
type verdict struct {
	seed int
	line string
}

var (
	errSurvived = fmt.Errorf("survives %d schedules", seeds)
	breachLine  = regexp.MustCompile(`seed (\d+) breaks [RNCPD]\d+: .*`)
)

// readVerdict accepts only a breach that the model names. A crash or a hang
// would fail the test too, and say nothing about the model.
func readVerdict(output string, exit error) (verdict, error) {
	if exit == nil {
		return verdict{}, errSurvived
	}
	found := breachLine.FindStringSubmatch(output)
	if found == nil {
		return verdict{}, fmt.Errorf("the simulator ends without a verdict: %w\n%.1500s", exit, output)
	}
	seed, err := strconv.Atoi(found[1])
	return verdict{seed, found[0]}, err
}

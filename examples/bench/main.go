// Command bench measures tflease beside its peers and prints one table. Run it
// with `make bench`, on Linux, with nothing else running.
//
// Each line is a ratio of medians. The sides of a line take turns, and every
// sample is a process of its own, so that none inherits another's heap.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"

	"github.com/tflease/tflease/internal/testing/testbed"
	"github.com/tflease/tflease/provider"
)

// figures are the results of one sample, by name.
type figures map[string]float64

// An experiment samples each of its sides in turn.
type experiment struct {
	name  string
	sides []side
	// samples, if set, caps the number of samples of an experiment that is slow.
	samples int
	// report turns the medians, in the order of sides, into lines of the table.
	report func(medians []figures) []line
	// finish, if set, ends what the sides have left running.
	finish func() error
}

type side func(ctx context.Context) (figures, error)

func main() {
	provider.Guard()
	log.SetFlags(0)
	tools := flag.String("tools", "../.tools", "the `folder` into which make installs the peers")
	release := flag.String("release", "HEAD", "the `commit` to compare with")
	samples := flag.Int("samples", 5, "samples of each side")
	only := flag.String("only", "", "run the experiments whose name matches this `regexp`")
	probeName := flag.String("probe", "", "take one in-process sample by `name`, and print it as JSON")
	profile := flag.String("cpuprofile", "", "with -probe, write a profile to this `file`")
	flag.Parse()

	var err error
	if *probeName != "" {
		err = runProbe(*probeName, *profile)
	} else {
		err = run(*tools, *release, *only, max(*samples, 1))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(tools, release, only string, samples int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	selected, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "tflease-bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	l, err := newLab(ctx, tools, release, dir)
	if err != nil {
		return err
	}

	var lines []line
	var failures []error // one failed experiment must not cost the others' results
	kv := []experiment{l.manySecrets(ctx, "without TLS", testbed.StartVault), l.manySecrets(ctx, "with TLS", testbed.StartVaultTLS)}
	for _, e := range slices.Concat(l.inProcess(), []experiment{masking()}, l.wholeProcess(ctx), l.holders(ctx), l.growth(), kv, l.withVault(ctx)) {
		if !selected.MatchString(e.name) || ctx.Err() != nil {
			continue
		}
		log.Print(e.name)
		medians, err := e.medians(ctx, samples)
		if e.finish != nil {
			err = errors.Join(err, e.finish())
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", e.name, err))
			continue
		}
		lines = append(lines, e.report(medians)...)
	}
	fmt.Printf("%s, %s/%s, %d cores, medians of %d\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), samples)
	printTable(os.Stdout, lines)
	return errors.Join(append(failures, ctx.Err())...)
}

func (e *experiment) medians(ctx context.Context, samples int) ([]figures, error) {
	taken := make([][]figures, len(e.sides))
	for range min(samples, cmp.Or(e.samples, samples)) {
		for i, sample := range e.sides {
			f, err := sample(ctx)
			if err != nil {
				return nil, err
			}
			taken[i] = append(taken[i], f)
		}
	}
	var medians []figures
	for _, all := range taken {
		medians = append(medians, median(all))
	}
	return medians, nil
}

func median(all []figures) figures {
	m := figures{}
	for name := range all[0] {
		var values []float64
		for _, f := range all {
			values = append(values, f[name])
		}
		slices.Sort(values)
		m[name] = values[len(values)/2]
	}
	return m
}

// decodeFigures reads what a probe printed.
func decodeFigures(out []byte, err error) (f figures, _ error) {
	if err != nil {
		return nil, err
	}
	return f, json.Unmarshal(out, &f)
}

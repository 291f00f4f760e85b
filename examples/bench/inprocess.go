package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime/pprof"
	"strconv"
	"strings"
	"time"

	"github.com/tflease/tflease/ephemeral"
)

const (
	ms = 1e6 // nanoseconds
	mb = 1e6 // bytes
)

type shape struct {
	name            string
	oneEach, chains bool
}

var shapes = []shape{
	{"one resource", false, false},
	{"one resource with a dependency", false, true},
	{"a resource each", true, false},
	{"a chain of resources", true, true},
}

func probes() map[string]probe {
	all := map[string]probe{
		"reads": probeReads, "slow close": probeSlowClose, "watcher": probeWatcher,
		"spread evenly": probeLateness(time.Second), "all due together": probeLateness(0),
		"renewals": probeFlat(renewals()), "register-and-close rounds": probeFlat(rounds),
	}
	for _, s := range shapes {
		all[s.name] = probeLife(100_000, s.oneEach, s.chains)
		all[s.name+" x10"] = probeLife(1_000_000, s.oneEach, s.chains)
	}
	return all
}

// runProbe takes the sample that a name such as "reads" or "model reads" asks for.
func runProbe(name, profile string) error {
	name, isModel := strings.CutPrefix(name, "model ")
	p := probes()[name]
	if p == nil {
		return fmt.Errorf("there is no probe %q", name)
	}
	var t tracker = ephemeral.NewResources()
	if isModel {
		t = newModel()
	} else if name == "renewals" {
		t = ephemeral.NewResources(ephemeral.WithMinRenewInterval(0))
	}
	if profile != "" {
		file, err := os.Create(profile)
		if err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	return json.NewEncoder(os.Stdout).Encode(p(ctx, t))
}

// sampled returns a side for each probe, which runs it in a new process.
func sampled(names ...string) (sides []side) {
	for _, name := range names {
		sides = append(sides, func(ctx context.Context) (figures, error) {
			self, err := os.Executable()
			if err != nil {
				return nil, err
			}
			return decodeFigures(output(ctx, "", nil, self, "-probe", name))
		})
	}
	return sides
}

// releasedProbe takes a sample with the last release's benchmark.
func (l *lab) releasedProbe(name string) side {
	return func(ctx context.Context) (figures, error) {
		if err := l.built(); err != nil {
			return nil, err
		}
		return decodeFigures(output(ctx, "", nil, l.program("released-bench"), "-probe", name))
	}
}

// masking runs the masker's own benchmark.
func masking() experiment {
	sample := func(ctx context.Context) (figures, error) {
		out, err := output(ctx, "..", nil, "go", "test", "./internal/cli/mask", "-run=^$", "-bench=Copy")
		found := regexp.MustCompile(`([\d.]+) MB/s`).FindSubmatch(out)
		if found == nil {
			return nil, errors.Join(errors.New("the benchmark gave no speed"), err)
		}
		speed, err := strconv.ParseFloat(string(found[1]), 64)
		return figures{"ms": 1e6 / speed}, err
	}
	return experiment{name: "mask", sides: []side{sample}, report: func(m []figures) []line {
		return []line{compare("`-mask`: 1 GB of log, 1,000 secrets", m[0]["ms"], "200 MB/s", 5000, "ms").atMost(1)}
	}}
}

func (l *lab) inProcess() []experiment {
	all := []experiment{
		{name: "reads", sides: sampled("reads", "model reads"), report: func(m []figures) []line {
			ours, model := m[0], m[1]
			return []line{
				compare("`InstanceValue`, 1,000 instances", ours["one"], "model", model["one"], "ns").atMost(0.5),
				compare("its allocations", ours["allocs"], "model", model["allocs"], "").must("none", ours["allocs"] < 0.001),
				compare("with 2 readers", ours["two"], "1 reader", ours["one"], "ns"),
				compare("during a slow close", ours["slow"], "an instant one", ours["quick"], "ns"),
				compare("with `ExpiresAt`, which reads the clock", ours["expiring"], "model", model["expiring"], "ns"),
			}
		}},
		{name: "life", sides: append(sampled("one resource", "model one resource", "watcher"), l.releasedProbe("one resource")), report: func(m []figures) []line {
			ours, model, watcher := m[0], m[1], m[2]
			return []line{
				compare("`RegisterInstance`, 100,000 renewing", ours["register"], "model", model["register"], "ns"),
				compare("An idle instance's memory", ours["bytes"], "model", model["bytes"], "B").must("600 B", ours["bytes"] <= 600),
				compare("the same", ours["bytes"], l.release, m[3]["bytes"], "B"),
				compare("the same", ours["bytes"], "LifetimeWatcher", watcher["bytes"], "B"),
				compare("An idle instance's goroutines", ours["goroutines"], "model", model["goroutines"], "").must("none", ours["goroutines"] < 0.001),
				compare("the same", ours["goroutines"], "LifetimeWatcher", watcher["goroutines"], ""),
				compare("`Close`, 100,000 renewing", ours["close"]/ms, "model", model["close"]/ms, "ms"),
			}
		}},
		{name: "slow close", sides: sampled("slow close"), report: func(m []figures) []line {
			return []line{compare("`Close`, 1,000 at 10 ms each", m[0]["close"]/ms, "4 rounds of 256", 40, "ms").atMost(1.5)}
		}},
	}
	for _, name := range []string{"spread evenly", "all due together"} {
		all = append(all, experiment{name: "lateness, " + name, sides: sampled(name, "model "+name), report: func(m []figures) []line {
			return []line{compare("p99 lateness at 100,000 renewals a second, "+name, m[0]["p99"]/ms, "model", m[1]["p99"]/ms, "ms")}
		}})
	}
	for _, s := range shapes {
		all = append(all, experiment{name: "scale, " + s.name, sides: sampled(s.name+" x10", s.name), report: func(m []figures) []line {
			return []line{
				compare("1,000,000 instances, "+s.name+": register and close one", m[0]["both"], "100,000", m[1]["both"], "ns").atMost(1.5),
				compare("its memory", m[0]["bytes"], "100,000", m[1]["bytes"], "B").atMost(1.5),
			}
		}})
	}
	for _, name := range []string{"renewals", "register-and-close rounds"} {
		all = append(all, experiment{name: "flat, " + name, sides: sampled(name), report: func(m []figures) []line {
			// Under a byte a step: anything that a step kept would be more.
			flat := m[0]["late"]-m[0]["early"] < 900_000
			return []line{compare("Memory after 1,000,000 "+name, m[0]["late"]/mb, "100,000", m[0]["early"]/mb, "MB").must("under 1 B a step", flat)}
		}})
	}
	return all
}

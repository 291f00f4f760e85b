package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime/pprof"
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

func inProcess() []experiment {
	all := []experiment{
		{"reads", sampled("reads", "model reads"), func(m []figures) []line {
			ours, model := m[0], m[1]
			return []line{
				compare("`InstanceValue`, 1,000 instances", ours["one"], "model", model["one"], "ns").atMost(0.1),
				compare("its allocations", ours["allocs"], "model", model["allocs"], "").must("none", ours["allocs"] < 0.001),
				compare("with 2 readers", ours["two"], "1 reader", ours["one"], "ns").atMost(1),
				compare("during a slow close", ours["slow"], "an instant one", ours["quick"], "ns").must("1, to within 5%", ours["slow"] <= 1.05*ours["quick"]),
				compare("with `ExpiresAt`, which reads the clock", ours["expiring"], "model", model["expiring"], "ns"),
			}
		}},
		{"life", sampled("one resource", "model one resource", "watcher"), func(m []figures) []line {
			ours, model, watcher := m[0], m[1], m[2]
			return []line{
				compare("`RegisterInstance`, 100,000 renewing", ours["register"], "model", model["register"], "ns").atMost(1.0 / 3),
				compare("An idle instance's memory", ours["bytes"], "model", model["bytes"], "B").must("600 B; aim 400 B", ours["bytes"] <= 600),
				compare("the same", ours["bytes"], "LifetimeWatcher", watcher["bytes"], "B"),
				compare("An idle instance's goroutines", ours["goroutines"], "model", model["goroutines"], "").must("none", ours["goroutines"] < 0.001),
				compare("the same", ours["goroutines"], "LifetimeWatcher", watcher["goroutines"], ""),
				compare("`Close`, 100,000 renewing", ours["close"]/ms, "model", model["close"]/ms, "ms").atMost(1),
			}
		}},
		{"slow close", sampled("slow close"), func(m []figures) []line {
			return []line{compare("`Close`, 1,000 at 10 ms each", m[0]["close"]/ms, "4 rounds of 256", 40, "ms").atMost(1.5)}
		}},
	}
	for _, name := range []string{"spread evenly", "all due together"} {
		all = append(all, experiment{"lateness, " + name, sampled(name, "model "+name), func(m []figures) []line {
			return []line{compare("p99 lateness at 100,000 renewals a second, "+name, m[0]["p99"]/ms, "model", m[1]["p99"]/ms, "ms").atMost(1)}
		}})
	}
	for _, s := range shapes {
		all = append(all, experiment{"scale, " + s.name, sampled(s.name+" x10", s.name), func(m []figures) []line {
			return []line{
				compare("1,000,000 instances, "+s.name+": register and close one", m[0]["both"], "100,000", m[1]["both"], "ns").atMost(2),
				compare("its memory", m[0]["bytes"], "100,000", m[1]["bytes"], "B").atMost(2),
			}
		}})
	}
	for _, name := range []string{"renewals", "register-and-close rounds"} {
		all = append(all, experiment{"flat, " + name, sampled(name), func(m []figures) []line {
			// Under a byte a step: anything that a step kept would be more.
			flat := m[0]["late"]-m[0]["early"] < 900_000
			return []line{compare("Memory after 1,000,000 "+name, m[0]["late"]/mb, "100,000", m[0]["early"]/mb, "MB").must("under 1 B a step", flat)}
		}})
	}
	return all
}

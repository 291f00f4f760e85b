package sim

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/pprof"
	"strconv"
	"testing"
	"time"
)

var (
	seedsFlag    = flag.Uint64("sim.seeds", 0, "how many seeds TestSimulation runs (default 600, or no limit with -sim.duration)")
	durationFlag = flag.Duration("sim.duration", 0, "how long TestSimulation runs")
	fromFlag     = flag.Uint64("sim.from", 0, "the first seed (default 1, or a random one with -sim.duration)")
	replayFlag   = flag.String("sim.replay", "", "the seed, or the schedule's file, that TestReplay runs")
	shrinkFlag   = flag.Bool("sim.shrink", true, "whether TestSimulation shrinks a schedule that fails")
	runsFlag     = flag.Int("sim.runs", 200, "how often TestReplay tries to provoke a breach")
)

func TestMain(m *testing.M) {
	// A crash then prints every goroutine with its labels, the seed among them.
	debug.SetTraceback("all")
	if err := os.Setenv("GODEBUG", "tracebacklabels=1,"+os.Getenv("GODEBUG")); err != nil {
		panic(err)
	}
	debug.SetGCPercent(800) // the live heap is tiny, and a schedule is all garbage
	m.Run()
}

// watch names the run in the stack dump of a crash, and turns a run that is
// stuck on a mutex or in a loop, which synctest cannot see, into such a crash.
func watch(t *testing.T, name string, run func()) {
	watchdog := time.AfterFunc(time.Minute, func() { panic("the simulation is stuck in " + name) })
	defer watchdog.Stop()
	pprof.Do(t.Context(), pprof.Labels("sim", name), func(context.Context) { run() })
}

func TestSimulation(t *testing.T) {
	from, limit, start := *fromFlag, *seedsFlag, time.Now()
	if from == 0 {
		from = 1
		if *durationFlag > 0 {
			from += rand.Uint64N(1e15)
		}
	}
	if limit == 0 && *durationFlag == 0 {
		limit = 600
	}
	var n uint64
	for ; (limit == 0 || n < limit) && (*durationFlag == 0 || time.Since(start) < *durationFlag); n++ {
		seed := from + n
		s := FromSeed(seed)
		watch(t, "seed "+strconv.FormatUint(seed, 10), func() {
			b := Run(t, s)
			if b == nil {
				return
			}
			report := b.Error()
			if *shrinkFlag {
				report = Explain(t, s, b)
			}
			t.Fatalf("seed %d breaks %s\nreplay: go test ./internal/testing/sim -run TestReplay -v -sim.replay=%d", seed, report, seed)
		})
	}
	t.Logf("%d schedules passed in %v, from seed %d", n, time.Since(start).Round(time.Millisecond), from)
}

// TestReplay runs what -sim.replay names, or else every kept schedule.
func TestReplay(t *testing.T) {
	if *replayFlag != "" {
		s := load(t, *replayFlag)
		replay(t, s, *runsFlag)
		t.Logf("no breach in %d runs of\n%v", *runsFlag, s)
		return
	}
	files, err := filepath.Glob("testdata/*.json")
	if err != nil || len(files) == 0 {
		t.Fatalf("no kept schedules: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) { replay(t, load(t, file), 20) })
	}
}

func replay(t *testing.T, s Schedule, runs int) {
	for i := range runs {
		watch(t, fmt.Sprint("run ", i+1, " of ", t.Name()), func() {
			if b := Run(t, s); b != nil {
				t.Fatalf("run %d breaks %s", i+1, Explain(t, s, b))
			}
		})
	}
}

func load(t *testing.T, seedOrFile string) Schedule {
	if seed, err := strconv.ParseUint(seedOrFile, 10, 64); err == nil {
		return FromSeed(seed)
	}
	text, err := os.ReadFile(seedOrFile)
	if err != nil {
		t.Fatalf("%q is neither a seed nor a file (go test looks for one from the package's directory): %v", seedOrFile, err)
	}
	s, err := Parse(string(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

//go:build unix

package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tflease/tflease/internal/fakeprovider"
	"github.com/tflease/tflease/provider"
)

// programs are what the test binary can be, by the name that it is run under. As
// tflease, it is also the guardian and the built-in provider.
var programs = map[string]func(){
	"tflease":                 main,
	"terraform-provider-fake": fakeprovider.Serve,
	"default-signals":         defaultSignals,
	"probe":                   probe,
}

// A run of tflease starts three programs, and costs several times as much with the
// race detector in them. So under -race the tests run a build without it, apart
// from the scripts that ask for it with the command "race".
var raceAll = flag.Bool("race-all", false, "under -race, keep the race detector in every program that the tests start")

// instrumented is the folder of this binary's own programs.
var instrumented string

func TestMain(m *testing.M) {
	provider.Guard()
	// The scripts mostly wait, so more of them than cores can run at once.
	_ = flag.Set("test.parallel", strconv.Itoa(8*runtime.GOMAXPROCS(0)))
	testscript.Main(suite{m}, programs)
}

// suite runs the tests once testscript has put the programs first in PATH.
type suite struct{ m *testing.M }

func (s suite) Run() int {
	flag.Parse()
	instrumented = filepath.SplitList(os.Getenv("PATH"))[0]
	info, _ := debug.ReadBuildInfo()
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) && !*raceAll {
		// testscript removes this folder with its own.
		if err := installPlain(filepath.Join(instrumented, "plain")); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	return s.m.Run()
}

// installPlain builds the programs without the race detector, and puts dir first in PATH.
func installPlain(dir string) error {
	binary := filepath.Join(dir, "tflease.test")
	if out, err := exec.Command("go", "test", "-c", "-race=false", "-vet=off", "-ldflags=-s", "-o", binary).CombinedOutput(); err != nil {
		return fmt.Errorf("building without the race detector: %w\n%s", err, out)
	}
	for name := range programs {
		if err := os.Link(binary, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return os.Setenv("PATH", dir+string(filepath.ListSeparator)+os.Getenv("PATH"))
}

// race makes the rest of a script run tflease with the race detector, under -race.
func cmdRace(ts *testscript.TestScript, _ []string) {
	ts.Setenv("PATH", instrumented+string(filepath.ListSeparator)+ts.Getenv("PATH"))
}

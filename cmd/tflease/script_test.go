//go:build unix

package main

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tflease/tflease/internal/fakeprovider"
	"github.com/tflease/tflease/internal/host/proc"
)

// patience bounds every wait for something that should happen.
const patience = 30 * time.Second

var update = flag.Bool("update", false, "rewrite the files that scripts compare output with")

func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, scripts(t, "script"))
}

// TestFaults has a script for each way in which a provider or the host fails.
func TestFaults(t *testing.T) {
	t.Parallel()
	testscript.Run(t, scripts(t, "faults"))
}

// scripts describes a folder of testdata. Each script finds the fake plugin
// in $PLUGINS, and its journal in $WORK/journal.
func scripts(t *testing.T, dir string) testscript.Params {
	plugins := installFake(t)
	return testscript.Params{
		Dir:                 filepath.Join("testdata", dir),
		RequireExplicitExec: true,
		UpdateScripts:       *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PLUGINS", plugins)
			env.Setenv("TF_PLUGIN_CACHE_DIR", plugins)
			env.Setenv("FAKE_PROVIDER_JOURNAL", filepath.Join(env.WorkDir, "journal"))
			env.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")
			env.Values[jobKey{}] = new(job)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": positive(2, cmdStatus),
			"calls":  positive(1, cmdCalls),
			"await":  positive(2, cmdAwait),
			"clean":  positive(0, cmdClean),
			"frozen": positive(0, func(ts *testscript.TestScript, _ []string) { awaitFrozen(ts) }),
			"thaw":   positive(0, cmdThaw),
			"spawn":  positive(1, cmdSpawn),
			"expect": positive(1, cmdExpect),
			"send":   positive(1, cmdSend),
			"signal": positive(1, cmdSignal),
			"hangup": positive(0, cmdHangup),
			"finish": positive(1, cmdFinish),
		},
	}
}

func installFake(t *testing.T) string {
	binary, err := exec.LookPath("terraform-provider-fake")
	if err != nil {
		t.Fatal(err)
	}
	root := t.TempDir()
	for _, namespace := range []string{"hashicorp", "tflease"} {
		dir := filepath.Join(root, "registry.terraform.io", namespace, "fake", "1.0.0", runtime.GOOS+"_"+runtime.GOARCH)
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.Symlink(binary, filepath.Join(dir, "terraform-provider-fake"))); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

// positive makes a script command that cannot be negated.
func positive(minArgs int, cmd func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < minArgs {
			ts.Fatalf("takes no ! and at least %d arguments", minArgs)
		}
		cmd(ts, args)
	}
}

// status N PROGRAM [ARG...] is exec with an exact exit status.
func cmdStatus(ts *testscript.TestScript, args []string) {
	got := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}

func journal(ts *testscript.TestScript) fakeprovider.Journal {
	j, err := fakeprovider.ReadJournal(ts.Getenv("FAKE_PROVIDER_JOURNAL"))
	if !errors.Is(err, os.ErrNotExist) {
		ts.Check(err)
	}
	return j
}

// calls [-any-order] CALL [NAME...] lists all of the journal's calls of a kind.
func cmdCalls(ts *testscript.TestScript, args []string) {
	anyOrder := args[0] == "-any-order"
	if anyOrder {
		args = args[1:]
	}
	got, want := journal(ts).Names(args[0]), args[1:]
	if anyOrder {
		slices.Sort(got)
		slices.Sort(want)
	}
	if !slices.Equal(got, want) {
		ts.Fatalf("%s calls: %q, want %q", args[0], got, want)
	}
}

// eventually waits until problem returns nothing.
func eventually(ts *testscript.TestScript, problem func() string) {
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		p := problem()
		if p == "" {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("after %s: %s", patience, p)
		}
	}
}

func pattern(ts *testscript.TestScript, expr string) *regexp.Regexp {
	re, err := regexp.Compile("(?m)" + expr)
	ts.Check(err)
	return re
}

// await PATTERN FILE waits until the file matches.
func cmdAwait(ts *testscript.TestScript, args []string) {
	re := pattern(ts, args[0])
	eventually(ts, func() string {
		if text, _ := os.ReadFile(ts.MkAbs(args[1])); !re.Match(text) {
			return "no match in:\n" + string(text)
		}
		return ""
	})
}

// frozen waits for a provider that has suspended itself, as on_open = "freeze" makes
// it. Unlike a delay, that holds a call up for as long as the script needs.
func awaitFrozen(ts *testscript.TestScript) (provider proc.ID) {
	eventually(ts, func() string {
		for _, e := range journal(ts) {
			provider = proc.Identify(e.PID)
			if provider.Suspended() {
				return ""
			}
		}
		return "no provider is frozen"
	})
	return provider
}

// thaw waits as frozen does, and lets the call go on.
func cmdThaw(ts *testscript.TestScript, _ []string) { awaitFrozen(ts).Signal(syscall.SIGCONT) }

// clean [-timeouts] [NAME...] waits until no process of the script is left, and
// checks that every lease but those named was closed, and none twice. With
// -timeouts, a Close that succeeded as its caller gave up may be repeated.
func cmdClean(ts *testscript.TestScript, args []string) {
	timeouts := len(args) > 0 && args[0] == "-timeouts"
	if timeouts {
		args = args[1:]
	}
	eventually(ts, func() string { return strings.Join(survivors(ts), "\n") })
	j := journal(ts)
	var open []string
	for _, e := range j.Unclosed() {
		open = append(open, e.Name)
	}
	slices.Sort(open)
	if !slices.Equal(open, args) {
		ts.Fatalf("leases left open: %q, want %q", open, args)
	}
	if opened, closed := len(j.Names("open")), len(j.Names("closed")); closed != opened-len(open) && !timeouts {
		ts.Fatalf("%d leases opened and %d left open, but %d closed", opened, len(open), closed)
	}
}

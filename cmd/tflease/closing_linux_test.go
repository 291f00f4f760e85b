package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

// TestClosing has a script for each thing that could keep a lease open, and
// judges by the provider's journal.
func TestClosing(t *testing.T) {
	t.Parallel()
	testscript.Run(t, closingScripts(t, "closing"))
}

func closingScripts(t *testing.T, dir string) testscript.Params {
	params := scripts(t, dir)
	params.Cmds["signal-run"] = positive(2, cmdSignalRun)
	params.Cmds["never-stale"] = positive(0, cmdNeverStale)
	params.Cmds["aliases"] = positive(1, cmdAliases)
	return params
}

// signal-run NAME all|guardian signals every process of the script's job, or
// its guardian alone.
func cmdSignalRun(ts *testscript.TestScript, args []string) {
	dirs, err := filepath.Glob("/proc/[0-9]*")
	ts.Check(err)
	var pids []int
	for _, dir := range dirs {
		env, _ := os.ReadFile(dir + "/environ") // It may have ended.
		arguments, _ := os.ReadFile(dir + "/cmdline")
		if bytes.Contains(env, []byte("WORK="+ts.Getenv("WORK")+"\x00")) && (args[1] == "all" || bytes.Contains(arguments, []byte("(guardian)"))) {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			pids = append(pids, pid)
		}
	}
	if len(pids) == 0 {
		ts.Fatalf("there is no such process")
	}
	for _, pid := range pids {
		_ = unix.Kill(pid, unix.SignalNum("SIG"+args[0])) // An earlier signal may have ended it.
		if args[0] == "STOP" {
			awaitStopped(ts, pid)
		}
	}
}

// never-stale checks that each Close had its lease's latest private data.
func cmdNeverStale(ts *testscript.TestScript, _ []string) {
	if stale := journal(ts).Stale(); len(stale) > 0 {
		ts.Fatalf("closed with stale private data: %v", stale)
	}
}

// aliases N writes a main.tf with that many providers, each with a lease that
// the lease "all" depends on.
func cmdAliases(ts *testscript.TestScript, args []string) {
	n, err := strconv.Atoi(args[0])
	ts.Check(err)
	var blocks, all bytes.Buffer
	for i := range n {
		fmt.Fprintf(&blocks, "provider \"fake\" { alias = \"p%d\" }\nephemeral \"fake_lease\" \"l%[1]d\" { provider = fake.p%[1]d }\n", i)
		fmt.Fprintf(&all, "ephemeral.fake_lease.l%d, ", i)
	}
	fmt.Fprintf(&blocks, "ephemeral \"fake_lease\" \"all\" {\nprovider = fake.p0\ndepends_on = [%s]\n}\n", &all)
	ts.Check(os.WriteFile(ts.MkAbs("main.tf"), blocks.Bytes(), 0o600))
}

//go:build integration

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// usage is what a process holds.
type usage struct{ kibibytes, descriptors int }

// TestIntegrationGenerations replaces a lease a thousand times.
func TestIntegrationGenerations(t *testing.T) {
	params := scripts(t, "generations")
	// flat FROM TO compares what tflease and its guardian hold at two generations.
	params.Cmds["flat"] = positive(2, func(ts *testscript.TestScript, args []string) {
		before, after := usageAt(ts, args[0]), usageAt(ts, args[1])
		for name, was := range before {
			is := after[name]
			ts.Logf("%s: %d KiB and %d descriptors, then %d KiB and %d", name, was.kibibytes, was.descriptors, is.kibibytes, is.descriptors)
			// Keeping one copy of each generation's 32 KiB would take three times this.
			if is.kibibytes > was.kibibytes+8<<10 || is.descriptors > was.descriptors+4 {
				ts.Fatalf("%s has grown", name)
			}
		}
	})
	testscript.Run(t, params)
}

// usageAt waits for a generation, and measures the job and its provider's parent.
func usageAt(ts *testscript.TestScript, generation string) map[string]usage {
	want, err := strconv.Atoi(generation)
	ts.Check(err)
	for opened := 0; opened < want; opened = len(journal(ts).Only("open")) {
		time.Sleep(200 * time.Millisecond) // reading the journal is not free
		eventually(ts, func() string {
			if len(journal(ts).Only("open")) == opened {
				return fmt.Sprintf("still at generation %d:\n%s", opened, jobOf(ts).text())
			}
			return ""
		})
	}
	field := func(pid int, name string) int {
		match := regexp.MustCompile(name + `:\s*(\d+)`).FindStringSubmatch(ts.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
		n, err := strconv.Atoi(match[1])
		ts.Check(err)
		return n
	}
	found := map[string]usage{}
	for name, pid := range map[string]int{"tflease": jobOf(ts).cmd.Process.Pid, "guardian": field(journal(ts)[0].PID, "PPid")} {
		open, err := os.ReadDir(filepath.Join("/proc", strconv.Itoa(pid), "fd"))
		ts.Check(err)
		found[name] = usage{field(pid, "RssAnon"), len(open)}
	}
	return found
}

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
		// One reading could fall just after the collector has given memory back.
		peak := map[string]int{}
		awaitGeneration(ts, args[0], func() {
			for name, is := range usageNow(ts) {
				peak[name] = max(peak[name], is.kibibytes)
			}
		})
		before := usageNow(ts)
		awaitGeneration(ts, args[1], func() {})
		for name, was := range before {
			was.kibibytes = max(was.kibibytes, peak[name])
			var report string
			eventually(ts, func() string { // The last replacement holds more until it has ended.
				is := usageNow(ts)[name]
				report = fmt.Sprintf("%s: %d KiB and %d descriptors, then %d KiB and %d", name, was.kibibytes, was.descriptors, is.kibibytes, is.descriptors)
				// Keeping one copy of each generation's 32 KiB would take three times this.
				if is.kibibytes > was.kibibytes+8<<10 || is.descriptors > was.descriptors+4 {
					return "it has grown: " + report
				}
				return ""
			})
			ts.Logf("%s", report)
		}
	})
	testscript.Run(t, params)
}

// awaitGeneration waits for a generation, and calls meanwhile from time to time.
func awaitGeneration(ts *testscript.TestScript, generation string, meanwhile func()) {
	want, err := strconv.Atoi(generation)
	ts.Check(err)
	for opened := 0; opened < want; opened = len(journal(ts).Only("open")) {
		meanwhile()
		time.Sleep(200 * time.Millisecond) // reading the journal is not free
		eventually(ts, func() string {
			if len(journal(ts).Only("open")) == opened {
				return fmt.Sprintf("still at generation %d:\n%s", opened, jobOf(ts).text())
			}
			return ""
		})
	}
}

// usageNow measures the job and its provider's parent.
func usageNow(ts *testscript.TestScript) map[string]usage {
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

package main

import (
	"flag"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/run"
)

func parseLine(t *testing.T, text string) *commandLine {
	t.Helper()
	args := strings.Fields(text)
	i := slices.IndexFunc(commands(), func(c command) bool { return c.name == args[0] })
	return commands()[i].parse(args[1:])
}

func TestParse(t *testing.T) {
	line := parseLine(t, "run --chdir d -var a=1=2 -var-file=f -file F=y -env=E=x -quiet -json=false -on-lost stop -retries=0 -close-timeout=2m cmd -quiet --")
	want := defaults()
	want.Request.Dir = "d"
	want.Request.Vars = []config.VarArg{{Text: "a=1=2"}, {Text: "f", File: true}}
	want.Request.Exports = []run.Export{{Name: "F", Expr: "y", File: true}, {Name: "E", Expr: "x"}}
	want.Quiet, want.StopOnLost, want.Retries, want.CloseTimeout = true, true, new(0), 2*time.Minute
	if diff := cmp.Diff(want, line.opts); diff != "" || line.problem != "" {
		t.Errorf("problem %q, options (-want +got):\n%s", line.problem, diff)
	}
	if want := []string{"cmd", "-quiet", "--"}; !slices.Equal(line.command, want) {
		t.Errorf("command %q, want %q", line.command, want)
	}
}

func TestParseMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"run -env -- cmd":                   "needs a value, as in -env=NAME=EXPR",
		"run -env =hunter2":                 "must have the form NAME=EXPR",
		"run ---var=a=hunter2":              `has no flag "--var"`,
		"run -chdir=":                       "must not be empty",
		"run -parallelism=0":                "at least 1",
		"run -retries=hunter2":              "at least 0",
		"run -close-timeout=10":             "such as 30s",
		"run -close-timeout=-1s":            "positive",
		"run -on-lost=halt":                 `"continue" or "stop"`,
		"run -on-replace=hunter2":           "the name of a signal",
		"run -unset=[hunter2":               "a pattern such as",
		"run -file-name A=../hunter2":       "with no folder",
		"run -file-name A=a/hunter2":        "with no folder",
		"run -file-name A=x -file-name B=X": "must not repeat",
		"run -json=maybe":                   "true or false",
		"validate -on-lost=stop":            `"tflease validate" has no flag "-on-lost"`,
		"validate -var a=1 hunter2":         "Too many arguments",
		"check a hunter2":                   "Too many arguments",
		"check -seed=0 a":                   "at least 1",
		"hold -for=0s":                      "positive",
		"hold -on-replace=none":             `"tflease hold" has no flag "-on-replace"`,
		"status hunter2":                    "Too many arguments",
		"run -file-mode=hunter2":            "in octal",
		"schema a b":                        "Too many arguments",
	} {
		if got := parseLine(t, text).problem; !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: problem %q, want %q and no value", text, got, want)
		}
	}
}

func TestDescribeBuild(t *testing.T) {
	info := &debug.BuildInfo{Main: debug.Module{Version: "v1.2.3"}, Settings: []debug.BuildSetting{
		{Key: "vcs.revision", Value: "abc"}, {Key: "vcs.time", Value: "then"}, {Key: "vcs.modified", Value: "true"},
	}}
	if got := describeBuild(info); !strings.HasPrefix(got, "tflease v1.2.3\n") || !strings.HasSuffix(got, "from commit abc of then, with changes\n") {
		t.Errorf("from the build information: %q", got)
	}
	if got := describeBuild(new(debug.BuildInfo)); !strings.HasPrefix(got, "tflease (devel)\n") || strings.Contains(got, "commit") {
		t.Errorf("without build information: %q", got)
	}
}

func TestReferenceHasEveryFlag(t *testing.T) {
	page, err := os.ReadFile("../../docs/command.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range commands() {
		c.flagSet(new(defaults())).VisitAll(func(f *flag.Flag) {
			if !regexp.MustCompile("(?m)^\\| [^|]*`-" + f.Name + "[`= ]").Match(page) {
				t.Errorf("no row for -%s", f.Name)
			}
		})
	}
}

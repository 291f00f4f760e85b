//go:build integration

package funcs

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/testing/testbed"
)

var update = flag.Bool("update", false, "record what tofu console prints in "+transcriptPath)

// TestTranscript holds our functions to the transcript, and this holds the
// transcript to the real console.
func TestIntegrationTofuConsole(t *testing.T) {
	dir, rows := fixture(t), readTranscript(t)

	var exprs []string
	for _, r := range rows {
		exprs = append(exprs, r.expr)
	}
	var transcript strings.Builder
	for i, got := range outcomes(t, dir, exprs) {
		r := rows[i]
		if got != r.want && !*update {
			t.Errorf("%s\ntofu prints %s\nrecorded    %s", r.expr, got, r.want)
		}
		transcript.WriteString(r.heading + "> " + r.expr + "\n" + got + "\n")
	}
	if *update {
		must(t, os.WriteFile(transcriptPath, []byte(transcript.String()), 0o644))
	}
}

// Every function is called with every combination of some awkward arguments.
func TestIntegrationTofuConsoleOnOddArguments(t *testing.T) {
	many := []string{
		`""`, `"1"`, `"a"`, `0`, `2`, `-1`, `1.5`, `null`, `true`, `[]`, `["a", null]`, `[1, "a"]`,
		`tolist(["a", "b"])`, `toset(["a"])`, `{}`, `{ a = 1 }`, `tomap({ a = ["b"] })`, `[sensitive("a")]`,
	}
	few := []string{`"a"`, `0`, `1`, `null`, `[]`, `["a"]`, `tomap({ a = "b" })`}
	dir := fixture(t)
	ctx := &hcl.EvalContext{Functions: Library{Dir: dir}.Table()}
	var exprs []string
	for name, f := range ctx.Functions {
		if strings.HasPrefix(name, corePrefix) || changing.MatchString(name+"(") {
			continue
		}
		for count := len(f.Params()); count <= mostArguments(f); count++ {
			values := many
			if count > 2 {
				values = few
			}
			for _, args := range combinations(values, count) {
				exprs = append(exprs, name+"("+strings.Join(args, ", ")+")")
			}
		}
	}
	for i, want := range outcomes(t, dir, exprs) {
		agree(t, ctx, exprs[i], want)
	}
	t.Logf("%d calls compared", len(exprs))
}

// outcomes returns what the console prints for each expression, or failed. The
// console stops at an error, so it is first asked which expressions have one.
func outcomes(t *testing.T, dir string, exprs []string) []string {
	t.Helper()
	var probes, valid []string
	for _, expr := range exprs {
		probes = append(probes, "can("+expr+")")
	}
	all := console(t, dir, probes)
	for i, expr := range exprs {
		if all[i] != "false" {
			valid = append(valid, expr)
		}
	}
	results := console(t, dir, valid)
	for i := range all {
		if all[i] == "false" {
			all[i] = failed
		} else {
			all[i], results = results[0], results[1:]
		}
	}
	return all
}

// console returns what one run of tofu console prints for each expression.
func console(t *testing.T, dir string, exprs []string) []string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	separator := "\n" + strconv.Quote("end of result") + "\n"
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, testbed.Tool(t, "tofu"), "console", "-no-color")
	cmd.Dir, cmd.Env, cmd.Stderr = dir, testbed.Environ(t), &stderr
	cmd.Stdin = strings.NewReader(strings.Join(exprs, separator) + "\n")
	out, err := cmd.Output()
	results := strings.Split(strings.TrimSuffix(string(out), "\n"), separator)
	if err != nil || len(results) != len(exprs) {
		t.Fatalf("tofu console gave %d of %d results: %v\n%s", len(results), len(exprs), err, &stderr)
	}
	return results
}

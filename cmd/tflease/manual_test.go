//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tflease/tflease/internal/testing/testbed"
)

// manualConfig has what the examples refer to, beyond the pages' own blocks.
const manualConfig = `
ephemeral "tflease_vault_secret" "api" { path = "kv/api" }
ephemeral "tflease_command" "tunnel" { open = ["./tunnel"] }
ephemeral "tflease_command" "key" {
  format = "json"
  open   = ["./keys", "create"]
}
locals { secrets = { password = ephemeral.tflease_vault_secret.db.data.password } }
output "PGUSER" {
  value     = ephemeral.tflease_vault_secret.db.data.username
  ephemeral = true
}
`

var (
	fencedBlock = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```")
	// exampleLine captures the arguments of tflease in a shell, a workflow or a unit.
	exampleLine = regexp.MustCompile(`(?m)^(?: *|[- ]+run: (?:exec )?|ExecStart=\S*/)tflease ([^|\n]*)`)
)

// TestExamples parses each command line of the help, the README and the command's pages, and
// has validate check its expressions and addresses against the providers' schemas.
func TestExamples(t *testing.T) {
	t.Parallel()
	_, examples, _ := strings.Cut(overview(), "Example:")
	for _, c := range commands() {
		_, own, _ := strings.Cut(c.about, "Examples:")
		examples += own
	}
	config := manualConfig
	for _, name := range []string{"../README.md", "command.md", "hold.md", "configuration.md", "state.md"} {
		page, err := os.ReadFile("../../docs/" + name)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range fencedBlock.FindAllStringSubmatch(string(page), -1) {
			if block[1] == "hcl" {
				config += block[2]
			} else {
				examples += strings.ReplaceAll(block[2], "\\\n", "")
			}
		}
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "main.tf"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}

	found := exampleLine.FindAllStringSubmatch(examples, -1)
	if len(found) < 30 {
		t.Errorf("found only %d examples", len(found))
	}
	for _, example := range found {
		// A shell splits the words, as the reader's would.
		words, err := exec.Command("sh", "-c", `set -f; printf '%s\n' `+example[1]).Output()
		if err != nil {
			t.Fatalf("%s: %v", example[0], err)
		}
		args := checkingArguments(t, strings.Split(strings.TrimSuffix(string(words), "\n"), "\n"))
		if args == nil {
			continue
		}
		cmd := exec.Command("tflease", args...)
		cmd.Dir, cmd.Env = dir, testbed.Environ(t)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", example[0], err, output)
		}
	}
}

// checkingArguments parses an example, and returns the arguments of a tflease that
// checks the rest of it and opens nothing. It returns nil if there is no rest.
func checkingArguments(t *testing.T, example []string) []string {
	i := slices.IndexFunc(commands(), func(c command) bool { return c.name == example[0] })
	if i < 0 {
		t.Fatalf("%q: no such command", example)
	}
	line := commands()[i].parse(example[1:])
	if line.problem != "" {
		t.Errorf("%q: %s", example, line.problem)
	}
	if example[0] == "schema" {
		return example
	}
	var flags []string
	req := line.opts.Request
	for _, x := range req.Exports {
		if x.Spread {
			flags = append(flags, "-env-from="+x.Expr)
		} else {
			flags = append(flags, "-env="+x.Name+"="+x.Expr)
		}
	}
	for _, addr := range slices.Concat(req.Targets, line.operands) {
		flags = append(flags, "-target="+addr)
	}
	for _, x := range req.Expires {
		flags = append(flags, "-expires="+x.Addr+"="+x.Expr)
	}
	for _, glob := range req.Outputs {
		flags = append(flags, "-output="+glob)
	}
	if flags == nil {
		return nil
	}
	return append([]string{"validate"}, flags...)
}

// Tflease runs a command with ephemeral resources, from any Terraform provider,
// that live exactly as long as it does.
//
//	tflease run -env PGPASSWORD=ephemeral.tflease_vault_secret.db.data.password -- ./migrate.sh
//
// Run "tflease help" for the commands and flags.
package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/tflease/tflease/internal/builtin"
	"github.com/tflease/tflease/internal/cli"
	"github.com/tflease/tflease/internal/cli/child"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
)

func main() {
	provider.Guard()
	builtin.Main()
	child.Init()
	if !completeLine(os.Args[1:]) {
		os.Exit(dispatch(os.Args[1:]))
	}
}

// command is one of tflease's commands.
type command struct {
	name, operands string
	summary        string
	about          string // the rest of its help, with examples
	flags          []flagGroup
	maxOperands    int
	// takesCommand says that a command line follows "--", or if there can be no
	// operand, begins at the first word that is not a flag.
	takesCommand bool
	run          func(line *commandLine) int
}

func commands() []command {
	return []command{
		{
			name: "run", operands: "-- COMMAND [ARG...]", takesCommand: true,
			summary: "Run a command with ephemeral resources, and close them when it ends", about: aboutRun,
			flags: []flagGroup{locationFlags, valueFlags, blockFlags, commandFlags, outputFlags, providerFlags, leaseFlags, jobFlags, runFlags},
			run: func(line *commandLine) int {
				if len(line.command) == 0 {
					return cli.Fail(line.opts, "No command to run", "Put the command after the flags:\n\n  tflease run -env NAME=EXPR -- COMMAND")
				}
				return cli.Run(line.opts, line.command)
			},
		},
		{
			name: "hold", operands: "[-- COMMAND [ARG...]]", takesCommand: true,
			summary: "Keep leases alive for a service, or for a job of several steps", about: aboutHold,
			flags: []flagGroup{locationFlags, valueFlags, blockFlags, commandFlags, outputFlags, providerFlags, leaseFlags, jobFlags, holdFlags},
			run: func(line *commandLine) int {
				if line.opts.Detach && line.opts.For == 0 {
					return cli.Fail(line.opts, "No end to the hold", "-detach needs -for, so that a forgotten holder ends:\n\n  tflease hold -detach -for=1h")
				}
				return cli.Hold(line.opts, line.command)
			},
		},
		{
			name: "exec", operands: "-- COMMAND [ARG...]", takesCommand: true,
			summary: "Run a command with a holder's current values", about: aboutExec,
			flags: []flagGroup{clientFlags, outputFlags, maskFlag, unsetFlag},
			run: func(line *commandLine) int {
				if len(line.command) == 0 {
					return cli.Fail(line.opts, "No command to run", "Put the command after the flags:\n\n  tflease exec -- COMMAND")
				}
				return cli.Exec(line.opts, line.command)
			},
		},
		{
			name:    "status",
			summary: "List the leases of a hold or a run, and say whether all are live", about: aboutStatus,
			flags: []flagGroup{clientFlags, statusFlags},
			run:   func(line *commandLine) int { return cli.Status(line.opts) },
		},
		{
			name: "rotate", operands: "[ADDR...]", maxOperands: math.MaxInt,
			summary: "Replace leases of a hold or a run now", about: aboutRotate,
			flags: []flagGroup{clientFlags, outputFlags},
			run:   func(line *commandLine) int { return cli.Rotate(line.opts, line.operands) },
		},
		{
			name:    "release",
			summary: "Close a holder's leases, and end it", about: aboutRelease,
			flags: []flagGroup{clientFlags, outputFlags},
			run:   func(line *commandLine) int { return cli.Release(line.opts) },
		},
		{
			name:    "validate",
			summary: "Check the configuration against the providers' schemas", about: aboutValidate,
			flags: []flagGroup{locationFlags, valueFlags, blockFlags, outputFlags, providerFlags},
			run:   func(line *commandLine) int { return cli.Validate(line.opts) },
		},
		{
			name: "check", operands: "ADDR [-- COMMAND [ARG...]]", maxOperands: 1, takesCommand: true,
			summary: "Find out whether a block's lease really renews and really dies", about: aboutCheck,
			flags: []flagGroup{locationFlags, valueFlags, commandFlags, outputFlags, providerFlags, leaseFlags, seedFlag},
			run: func(line *commandLine) int {
				if line.operand() == "" {
					return cli.Fail(line.opts, "No block to check", "Put its address after the flags:\n\n  tflease check ephemeral.TYPE.NAME")
				}
				return cli.Check(line.opts, line.operand(), line.command)
			},
		},
		{
			name: "schema", operands: "[TYPE]", maxOperands: 1,
			summary: "List the providers' ephemeral types, or one type's attributes", about: aboutSchema,
			flags: []flagGroup{locationFlags, colorFlag, providerFlags},
			run:   func(line *commandLine) int { return cli.Schema(line.opts, line.operand()) },
		},
		{
			name: "completion", operands: "bash|zsh|fish", maxOperands: 1,
			summary: "Print a script that makes a shell complete flags and blocks", about: aboutCompletion,
			run: printCompletionScript,
		},
		{
			name:    "version",
			summary: "Show the version of this build",
			run:     func(line *commandLine) int { return cli.Print(line.opts, versionText()) },
		},
		{
			name: "help", operands: "[COMMAND]", maxOperands: 1,
			summary: "Show a command's flags and examples",
			run: func(line *commandLine) int {
				if line.operand() == "" {
					return cli.Print(line.opts, overview())
				}
				return dispatch([]string{line.operand(), "-help"})
			},
		},
	}
}

// dispatch carries out a command line and returns the exit status.
func dispatch(args []string) int {
	// Terraform's users write -chdir before the command.
	var leading []string
	if name, hasValue := leadingFlag(args); name == "chdir" {
		n := 2
		if hasValue || len(args) == 1 {
			n = 1
		}
		leading, args = args[:n], args[n:]
	}
	switch name, _ := leadingFlag(args); {
	case isHelp(name):
		args = slices.Concat([]string{"help"}, args[1:])
	case name == "version" || name == "v":
		args = []string{"version"}
	}
	if len(args) == 0 {
		return cli.Fail(cli.Options{}, "No command given", overview())
	}

	all := commands()
	i := slices.IndexFunc(all, func(c command) bool { return c.name == args[0] })
	if i < 0 {
		return unknownCommand(args[0])
	}
	if len(all[i].flags) == 0 {
		leading = nil // it may be part of an alias
	}
	line := all[i].parse(slices.Concat(leading, args[1:]))
	switch {
	case line.help:
		return cli.Print(line.opts, all[i].help())
	case line.problem != "":
		return cli.Fail(line.opts, "Invalid command line",
			fmt.Sprintf("%s\n\nRun \"tflease help %s\" for its usage.", line.problem, all[i].name))
	}
	return all[i].run(line)
}

// leadingFlag returns the name of the flag that args begin with, if they do.
func leadingFlag(args []string) (name string, hasValue bool) {
	if len(args) > 0 && strings.HasPrefix(args[0], "-") {
		name, _, hasValue = splitFlag(args[0])
	}
	return name, hasValue
}

func commandNames() []string {
	var names []string
	for _, c := range commands() {
		names = append(names, c.name)
	}
	return names
}

func unknownCommand(given string) int {
	detail := fmt.Sprintf("There is no command %q.%s", given, diag.DidYouMean(given, commandNames()))
	if strings.HasPrefix(given, "-") {
		detail = "The command comes before its flags, as in: tflease run -env NAME=EXPR -- COMMAND"
	}
	return cli.Fail(cli.Options{}, "Unknown command", detail+"\n\nRun \"tflease help\" for the list.")
}

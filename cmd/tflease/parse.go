package main

import (
	"cmp"
	"flag"
	"fmt"
	"strings"

	"github.com/tflease/tflease/internal/cli"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// commandLine is what a command was given.
type commandLine struct {
	opts     cli.Options
	operands []string
	command  []string // the user's, with its arguments
	help     bool
	problem  string // the first mistake
}

// operand returns the first operand, or nothing.
func (line *commandLine) operand() string {
	if len(line.operands) == 0 {
		return ""
	}
	return line.operands[0]
}

func (c command) flagSet(opts *cli.Options) *flag.FlagSet {
	fs := flag.NewFlagSet(c.name, flag.ContinueOnError)
	for _, define := range c.flags {
		define(fs, opts)
	}
	return fs
}

// parse takes the flag package's syntax. FlagSet.Parse is not used, because its
// errors quote values and it stops before a later -json can shape them.
func (c command) parse(args []string) *commandLine {
	line := &commandLine{opts: defaults()}
	fs := c.flagSet(&line.opts)
	for len(args) > 0 {
		isOperand := len(args[0]) < 2 || args[0][0] != '-'
		switch {
		case args[0] == "--" && c.takesCommand:
			line.command, args = args[1:], nil
		case args[0] == "--":
			line.operands, args = append(line.operands, args[1:]...), nil
		case isOperand && c.takesCommand && c.maxOperands == 0:
			line.command, args = args, nil
		case isOperand:
			line.operands, args = append(line.operands, args[0]), args[1:]
		default:
			args = line.takeFlag(fs, args)
		}
	}
	if len(line.operands) > c.maxOperands {
		line.fail("Too many arguments. Usage: %s", c.usage())
	}
	return line
}

// takeFlag sets the flag that args begin with, and returns the rest.
func (line *commandLine) takeFlag(fs *flag.FlagSet, args []string) []string {
	name, value, hasValue := splitFlag(args[0])
	args = args[1:]
	f := fs.Lookup(name)
	switch {
	case isHelp(name):
		line.help = true
	case f == nil:
		var names []string
		fs.VisitAll(func(f *flag.Flag) { names = append(names, "-"+f.Name) })
		line.fail("\"tflease %s\" has no flag %q.%s", fs.Name(), "-"+name, diag.DidYouMean("-"+name, names))
	case isSwitch(f):
		if !hasValue {
			value = "true"
		}
		if f.Value.Set(value) != nil {
			line.fail("The value of -%s must be true or false.", name)
		}
	case !hasValue && (len(args) == 0 || args[0] == "--"):
		form, _ := flag.UnquoteUsage(f)
		line.fail("The flag -%s needs a value, as in -%[1]s=%s.", name, form)
	default:
		if !hasValue {
			value, args = args[0], args[1:]
		}
		if err := f.Value.Set(value); err != nil {
			line.fail("The value of -%s %v.", name, err)
		}
	}
	return args
}

func (line *commandLine) fail(format string, args ...any) {
	line.problem = cmp.Or(line.problem, fmt.Sprintf(format, args...))
}

func splitFlag(arg string) (name, value string, hasValue bool) {
	return strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
}

func isHelp(name string) bool { return name == "h" || name == "help" }

func isSwitch(f *flag.Flag) bool {
	b, ok := f.Value.(interface{ IsBoolFlag() bool })
	return ok && b.IsBoolFlag()
}

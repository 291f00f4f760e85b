package builtin

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/host/wire"
)

const defaultCommandTimeout = time.Minute

var commandSchema = schema{
	"A lease that programs of your choice open, renew and close. No shell reads their arguments.",
	[]attribute{
		{"open", cty.List(cty.String), required, "The program that prints the value, and its arguments."},
		{"renew", cty.List(cty.String), optional, "The program that renews the lease. It gets the state on stdin."},
		{"close", cty.List(cty.String), optional, "The program that ends the lease. It gets the state on stdin."},

		{"format", cty.String, optional, `What open prints: "text", the default, or "json" for an object with value, and optionally state and expires_in or expires_at.`},
		{"ttl", cty.String, optional, `How long the lease lasts after an open or a renew that prints no expiry, such as "15m".`},
		{"stdin", cty.String, optional | sensitive, "What open gets on stdin."},
		{"env", cty.Map(cty.String), optional | sensitive, "Variables to add to the programs' environment. A null one is removed."},
		{"dir", cty.String, optional, "The programs' working directory. Default: the configuration's."},
		{"timeout", cty.String, optional, `How long a program may run before it is stopped with its children. Default: "1m".`},

		{"value", cty.DynamicPseudoType, computed | sensitive, "The text that open printed, less its last newline, or the value in its JSON."},
	},
}

// commandType is tflease_command.
type commandType struct {
	inherited []string // the provider's environment
	stderr    func(line string)

	// states has, by record, the last state that a renew printed. Terraform gives
	// Close the private data from Open, and no host keeps that of a failed Renew.
	states recent[string, []byte]
}

// A commandLease is what open has left for renew and close.
type commandLease struct {
	Runner       runner
	Renew, Close []string
	JSON         bool
	TTL          time.Duration // for a program that prints no expiry; zero if unknown
	State        []byte
	Secrets      []string // open's stdin and value, to keep out of later errors
	Term         term
}

func (l commandLease) status() status {
	closer, _ := json.Marshal(commandLease{Runner: l.Runner, Close: l.Close}) // Strings and numbers always encode.
	return status{
		renewAt: l.Term.RenewAt, expiresAt: l.Term.ExpiresAt,
		identity: string(l.State), issuer: fmt.Sprintf("%q %q %q", l.Runner.Dir, l.Renew, l.Close), closer: string(closer),
	}
}

func (*commandType) validate(b *block) { readCommand(b) }

// readCommand checks the arguments, and gives open's and a lease that has no state yet.
func readCommand(b *block) (open []string, l *commandLease) {
	format := valueOr(b.text("format"), "text")
	open = b.commandLine("open")
	l = &commandLease{
		Renew: b.commandLine("renew"),
		Close: b.commandLine("close"),
		JSON:  format == "json",
		TTL:   b.duration("ttl", 0),
		Runner: runner{
			Env:     b.variables("env"),
			Dir:     valueOr(b.text("dir"), ""),
			Timeout: b.duration("timeout", defaultCommandTimeout),
		},
	}
	if !l.JSON && format != "text" {
		b.reject("format", `It must be "text" or "json".`)
	}
	if l.Renew != nil && b.values["ttl"].IsNull() && !l.JSON && b.values["format"].IsKnown() {
		b.reject("renew", `Nothing says when to run it. Set ttl, or set format = "json" and print an expiry.`)
	}
	return open, l
}

func (b *block) commandLine(name string) (args []string) {
	if !isSet(b.values[name]) {
		return nil
	}
	elements := b.values[name].AsValueSlice()
	if len(elements) == 0 || elements[0].RawEquals(cty.StringVal("")) {
		b.reject(name, `It must begin with a program, as in ["vault", "token", "create"].`)
	}
	for i, element := range elements {
		text := valueOr(stringIn(element), "")
		if element.IsNull() || strings.ContainsRune(text, 0) {
			b.reject(name, "Element %d is null or holds a NUL character.", i)
		}
		args = append(args, text)
	}
	return args
}

func (b *block) variables(name string) map[string]*string {
	if !isSet(b.values[name]) {
		return nil
	}
	variables := map[string]*string{}
	for key, element := range b.values[name].AsValueMap() {
		variables[key] = stringIn(element)
		if key == "" || strings.ContainsAny(key, "=\x00") || strings.ContainsRune(valueOr(variables[key], ""), 0) {
			b.reject(name, `A name is empty or holds "=", or a variable holds a NUL character.`)
		}
	}
	return variables
}

func (c *commandType) open(ctx context.Context, b *block) (*commandLease, diagnostics) {
	args, l := readCommand(b)
	// A misspelt close would show only when it was too late.
	for name, args := range map[string][]string{"open": args, "renew": l.Renew, "close": l.Close} {
		if err := l.Runner.find(args); err != nil {
			b.reject(name, "Nothing was run, because %v.", err)
		}
	}
	if b.diags.hasErrors() {
		return nil, b.diags
	}

	started, stdin := time.Now(), []byte(valueOr(b.text("stdin"), ""))
	stdout, failure := l.Runner.run(ctx, invocation{
		args: args, inherited: c.inherited, stdin: stdin, keepStdout: true,
		show: func(line string) { c.stderr(wire.NoticeMark + filepath.Base(args[0]) + ": " + line + "\n") },
	})
	out, err := parseOpenOutput(stdout, l.JSON, started)
	var diags diagnostics
	if err == nil {
		diags, err = b.setFromJSON("value", out.value)
	}
	l.State = out.state
	if l.Renew != nil || l.Close != nil {
		l.Secrets = slices.DeleteFunc(append(secretsIn(stdin), stringsIn(out.value)...), func(secret string) bool {
			return secret == "" || secret == string(l.State)
		})
	}
	switch {
	case failure != nil && len(out.state) == 0:
		return nil, failure.diagnostics("The open command failed")
	case failure != nil: // It finished as it was being stopped.
		return l, failure.diagnostics("The open command failed")
	case err != nil && out.state == nil:
		return nil, errorf("Invalid output from the open command", "The output of %s cannot be used: %v. It gives no state to close the lease with, so a lease may be left open.", args[0], err)
	case err != nil:
		return l, errorf("Invalid output from the open command", "The output of %s cannot be used: %v.", args[0], err)
	}

	ttl := valueOr(out.ttl, l.TTL)
	if l.TTL == 0 {
		l.TTL = ttl
	}
	if ttl > 0 {
		l.Term = newTerm(started, ttl, l.Renew != nil)
	} else if l.Renew != nil {
		diags = append(diags, warningf("The lease will not be renewed", "The open command printed no expiry, and ttl is not set.").at("renew")...)
	}
	return l, diags
}

// followUp runs the renew or the close program with the latest state.
func (c *commandType) followUp(ctx context.Context, r *record[commandLease], args []string, keepStdout bool) ([]byte, *programError) {
	l := &r.Lease
	if state, found := c.states.get(r.ID); found {
		l.State = state
	}
	stdin := slices.Concat(l.State, []byte("\n")) // A shell's read needs the newline.
	return l.Runner.run(ctx, invocation{args: args, inherited: c.inherited, stdin: stdin, keepStdout: keepStdout, secrets: l.Secrets})
}

func (c *commandType) renew(ctx context.Context, r *record[commandLease]) diagnostics {
	l := &r.Lease
	if l.Renew == nil || l.TTL == 0 {
		return nil
	}
	started := time.Now()
	stdout, failure := c.followUp(ctx, r, l.Renew, l.JSON)
	out, err := parseRenewOutput(stdout, started)
	if out.state != nil {
		l.State = out.state
		c.states.put(r.ID, out.state)
	}
	switch {
	case failure != nil:
		return failure.diagnostics("The renew command failed")
	case err != nil:
		return errorf("Invalid output from the renew command", "The output of %s cannot be used: %v.", l.Renew[0], err)
	}
	l.Term = l.Term.renewed(started, valueOr(out.ttl, l.TTL), true)
	return nil
}

func (c *commandType) close(ctx context.Context, r *record[commandLease]) diagnostics {
	if r.Lease.Close == nil {
		return nil
	}
	if _, failure := c.followUp(ctx, r, r.Lease.Close, false); failure != nil {
		return failure.diagnostics("The close command failed")
	}
	return nil
}

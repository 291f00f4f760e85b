package builtin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

const defaultCommandTimeout = time.Minute

// commandType is tflease_command.
type commandType struct{}

type commandBlock struct {
	Open    types.List   `tfsdk:"open"`
	Renew   types.List   `tfsdk:"renew"`
	Close   types.List   `tfsdk:"close"`
	Format  types.String `tfsdk:"format"`
	Stdin   types.String `tfsdk:"stdin"`
	Env     types.Map    `tfsdk:"env"`
	Dir     types.String `tfsdk:"dir"`
	Timeout types.String `tfsdk:"timeout"`
	TTL     types.String `tfsdk:"ttl"`

	Value types.Dynamic `tfsdk:"value"`
}

func (commandType) Metadata(_ context.Context, _ ephemeral.MetadataRequest, resp *ephemeral.MetadataResponse) {
	resp.TypeName = "tflease_command"
}

func (commandType) Schema(_ context.Context, _ ephemeral.SchemaRequest, resp *ephemeral.SchemaResponse) {
	resp.Schema = schema.Schema{
		Description: "A lease that programs of your choice open, renew and close. No shell reads their arguments.",
		Attributes: map[string]schema.Attribute{
			"open":  schema.ListAttribute{ElementType: types.StringType, Required: true, Description: "The program that prints the value, and its arguments."},
			"renew": schema.ListAttribute{ElementType: types.StringType, Optional: true, Description: "The program that renews the lease. It gets the state on stdin."},
			"close": schema.ListAttribute{ElementType: types.StringType, Optional: true, Description: "The program that ends the lease. It gets the state on stdin."},

			"format":  schema.StringAttribute{Optional: true, Description: `What open prints: "text", the default, or "json" for an object with value, and optionally state and expires_in or expires_at.`},
			"ttl":     schema.StringAttribute{Optional: true, Description: `How long the lease lasts after an open or a renew that prints no expiry, such as "15m".`},
			"stdin":   schema.StringAttribute{Optional: true, Sensitive: true, Description: "What open gets on stdin."},
			"env":     schema.MapAttribute{ElementType: types.StringType, Optional: true, Sensitive: true, Description: "Variables to add to the programs' environment. A null one is removed."},
			"dir":     schema.StringAttribute{Optional: true, Description: "The programs' working directory. Default: the configuration's."},
			"timeout": schema.StringAttribute{Optional: true, Description: `How long a program may run before it is killed with its children. Default: "1m".`},

			"value": schema.DynamicAttribute{Computed: true, Sensitive: true, Description: "The text that open printed, less its last newline, or the value in its JSON."},
		},
	}
}

func (commandType) ValidateConfig(ctx context.Context, req ephemeral.ValidateConfigRequest, resp *ephemeral.ValidateConfigResponse) {
	var block commandBlock
	if resp.Diagnostics = req.Config.Get(ctx, &block); !resp.Diagnostics.HasError() {
		_, _, resp.Diagnostics = block.read()
	}
}

// read checks the arguments, and gives open's and a lease that has no state
// yet. It passes over what is unknown, which during an Open nothing is.
func (b *commandBlock) read() (open []string, l *commandLease, diags diag.Diagnostics) {
	r := new(argumentReader)
	open = r.arguments("open", b.Open)
	l = &commandLease{
		Renew: r.arguments("renew", b.Renew),
		Close: r.arguments("close", b.Close),
		JSON:  b.Format.ValueString() == "json",
		TTL:   r.duration("ttl", b.TTL, 0),
		Runner: runner{
			Env:     r.variables("env", b.Env),
			Dir:     b.Dir.ValueString(),
			Timeout: r.duration("timeout", b.Timeout, defaultCommandTimeout),
		},
	}
	if isSet(b.Format) && !l.JSON && b.Format.ValueString() != "text" {
		r.reject("format", `It must be "text" or "json".`)
	}
	if l.Renew != nil && b.TTL.IsNull() && !l.JSON && !b.Format.IsUnknown() {
		r.reject("renew", `Nothing says when to run it. Set ttl, or set format = "json" and print an expiry.`)
	}
	return open, l, r.diags
}

// An argumentReader gathers what is wrong with the arguments that it reads.
type argumentReader struct{ diags diag.Diagnostics }

func (r *argumentReader) reject(name, detail string) {
	r.diags.AddAttributeError(path.Root(name), "Invalid "+name, detail)
}

func (r *argumentReader) arguments(name string, list types.List) (args []string) {
	if list.IsNull() || list.IsUnknown() {
		return nil
	}
	elements := list.Elements()
	if len(elements) == 0 || elements[0].Equal(types.StringValue("")) {
		r.reject(name, `It must begin with a program, as in ["vault", "token", "create"].`)
	}
	for i, element := range elements {
		text := element.(types.String).ValueString()
		if element.IsNull() || strings.ContainsRune(text, 0) {
			r.reject(name, fmt.Sprintf("Element %d is null or holds a NUL character.", i))
		}
		args = append(args, text)
	}
	return args
}

func (r *argumentReader) duration(name string, text types.String, fallback time.Duration) time.Duration {
	if !isSet(text) {
		return fallback
	}
	d, err := time.ParseDuration(text.ValueString())
	if err != nil || d <= 0 {
		r.reject(name, `It must be a positive duration, such as "30s" or "15m".`)
	}
	return d
}

func (r *argumentReader) variables(name string, m types.Map) map[string]*string {
	variables := map[string]*string{}
	for key, element := range m.Elements() {
		value := element.(types.String)
		if key == "" || strings.ContainsAny(key, "=\x00") || strings.ContainsRune(value.ValueString(), 0) {
			r.reject(name, `A name is empty or holds "=", or a variable holds a NUL character.`)
		}
		variables[key] = value.ValueStringPointer()
	}
	return variables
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

func (l commandLease) times() term { return l.Term }

// input is the state as renew and close get it. A shell's read needs the newline.
func (l *commandLease) input() []byte { return slices.Concat(l.State, []byte("\n")) }

func (commandType) open(ctx context.Context, config tfsdk.Config, result *tfsdk.EphemeralResultData) (*commandLease, diag.Diagnostics) {
	var block commandBlock
	if diags := config.Get(ctx, &block); diags.HasError() {
		return nil, diags
	}
	args, l, diags := block.read()
	if diags.HasError() {
		return nil, diags
	}
	// A misspelt close would show only when it was too late.
	r := new(argumentReader)
	for name, args := range map[string][]string{"open": args, "renew": l.Renew, "close": l.Close} {
		if err := l.Runner.find(args); err != nil {
			r.reject(name, fmt.Sprintf("Nothing was run, because %v.", err))
		}
	}
	if r.diags.HasError() {
		return nil, r.diags
	}

	started := time.Now()
	stdin := []byte(block.Stdin.ValueString())
	stdout, err := l.Runner.run(ctx, args, stdin, keepStdout, nil)
	if err != nil {
		return nil, errorf("The open command failed", "%v", err)
	}
	out, err := parseOpenOutput(stdout, l.JSON, started)
	if err == nil {
		block.Value, err = fromJSON(ctx, out.value)
	}
	l.State = out.state
	if l.Renew != nil || l.Close != nil {
		l.Secrets = slices.DeleteFunc(append(secretsIn(stdin), stringsIn(out.value)...), func(secret string) bool {
			return secret == "" || secret == string(l.State)
		})
	}
	switch {
	case err != nil && out.state == nil:
		return nil, errorf("Invalid output from the open command", "The output of %s cannot be used: %v. It gives no state to close the lease with, so a lease may be left open.", args[0], err)
	case err != nil:
		return l, errorf("Invalid output from the open command", "The output of %s cannot be used: %v.", args[0], err)
	}
	diags.Append(normalizationWarning(out.value)...)

	ttl := valueOr(out.ttl, l.TTL)
	if l.TTL == 0 {
		l.TTL = ttl
	}
	if ttl > 0 {
		l.Term = newTerm(started, ttl, l.Renew != nil)
	} else if l.Renew != nil {
		diags.AddAttributeWarning(path.Root("renew"), "The lease will not be renewed", "The open command printed no expiry, and ttl is not set.")
	}
	return l, append(diags, result.Set(ctx, &block)...)
}

func (commandType) renew(ctx context.Context, l *commandLease) diag.Diagnostics {
	if l.Renew == nil || l.TTL == 0 {
		return nil
	}
	use := ignoreStdout
	if l.JSON {
		use = keepStdout
	}
	started := time.Now()
	stdout, err := l.Runner.run(ctx, l.Renew, l.input(), use, l.Secrets)
	if err != nil {
		return errorf("The renew command failed", "%v", err)
	}
	out, err := parseRenewOutput(stdout, started)
	if out.state != nil {
		l.State = out.state
	}
	if err != nil {
		return errorf("Invalid output from the renew command", "The output of %s cannot be used: %v.", l.Renew[0], err)
	}
	ttl := valueOr(out.ttl, l.TTL)
	l.Term = newTerm(started, ttl, !reachedLimit(l.Term, started, started.Add(ttl)))
	return nil
}

// reachedLimit reports whether a renewal shows that the lease is at its maximum
// lifetime: it was due, and yet moved the expiry by less than half as much as a
// full one does. That allows for programs that count in whole seconds.
func reachedLimit(before term, renewed, expiry time.Time) bool {
	fullMove := before.ExpiresAt.Sub(before.RenewAt) / 2 // a third of the TTL
	return !renewed.Before(before.RenewAt) && expiry.Sub(before.ExpiresAt).Abs() < fullMove/2
}

func (commandType) close(ctx context.Context, l *commandLease) diag.Diagnostics {
	if l.Close == nil {
		return nil
	}
	if _, err := l.Runner.run(ctx, l.Close, l.input(), ignoreStdout, l.Secrets); err != nil {
		return errorf("The close command failed", "%v", err)
	}
	return nil
}

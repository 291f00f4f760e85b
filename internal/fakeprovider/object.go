package fakeprovider

import (
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/tflease/tflease/ephemeraltest"
)

// An object is a block of a configuration. What is null or unknown in it reads
// as zero, and what is wrong with it gathers in diags.
type object struct {
	members map[string]tftypes.Value
	path    *tftypes.AttributePath
	diags   *[]*tfprotov6.Diagnostic
}

func decode(config *tfprotov6.DynamicValue, ty tftypes.Type) (object, error) {
	root := object{diags: new([]*tfprotov6.Diagnostic)}
	value, err := config.Unmarshal(ty)
	return root.within(value, tftypes.NewAttributePath()), err
}

func as[T any](v tftypes.Value) (into T) {
	if v.Type() != nil && v.IsKnown() {
		_ = v.As(&into) // The schema has fixed the type.
	}
	return into
}

func (o object) within(v tftypes.Value, path *tftypes.AttributePath) object {
	return object{members: as[map[string]tftypes.Value](v), path: path, diags: o.diags}
}

func (o object) block(name string) object {
	return o.within(o.members[name], o.path.WithAttributeName(name))
}

func (o object) text(name string) string { return as[string](o.members[name]) }
func (o object) flag(name string) bool   { return as[bool](o.members[name]) }

func (o object) number(name string) int64 {
	n := as[big.Float](o.members[name])
	whole, _ := n.Int64()
	return whole
}

func (o object) set(name string, text string) {
	o.members[name] = tftypes.NewValue(tftypes.String, text)
}

func (o object) reject(name, detail string) {
	*o.diags = append(*o.diags, &tfprotov6.Diagnostic{
		Severity: tfprotov6.DiagnosticSeverityError, Summary: "Invalid " + name, Detail: detail,
		Attribute: o.path.WithAttributeName(name),
	})
}

func (o object) duration(name string) time.Duration {
	d, err := time.ParseDuration(o.text(name))
	if err != nil && o.text(name) != "" {
		o.reject(name, `It must be a duration, such as "50ms".`)
	}
	return d
}

func (o object) oneOf(name string, choices ...string) string {
	if text := o.text(name); text != "" && !slices.Contains(choices, text) {
		o.reject(name, fmt.Sprintf("It must be one of %q.", choices))
	}
	return o.text(name)
}

func (o object) name(fallback string) string {
	switch name := o.text("name"); name {
	case "":
		return fallback
	case "invalid":
		o.reject("name", "This name is not allowed.")
	}
	return o.text("name")
}

func (o object) step() ephemeraltest.Step {
	return ephemeraltest.Step{
		Delay:         o.duration("delay"),
		Outcome:       ephemeraltest.Outcome(o.oneOf("outcome", "fail", "hang", "panic")),
		IgnoreContext: o.flag("ignore_context"),
		Message:       o.text("message"),
		Warning:       o.text("warning"),
		Rotate:        o.flag("rotate"),
		Final:         o.flag("final"),
		RenewAfter:    o.duration("renew_after"),
	}
}

// failingStep is the step of a block that has the arguments delay and fail.
func (o object) failingStep() ephemeraltest.Step {
	step := ephemeraltest.Step{Delay: o.duration("delay"), Message: o.text("fail")}
	if step.Message != "" {
		step.Outcome = ephemeraltest.Fail
	}
	return step
}

// A plan is what the configuration of a fake_lease asks for.
type plan struct {
	name, result               string
	onOpen, onRenew, onClose   string
	open                       ephemeraltest.Step
	script                     ephemeraltest.Script
	portable                   bool
	closeFailures              int64
	expiresAfter, replaceAfter time.Duration
	leaseID                    string
}

func (o object) plan() plan {
	p := plan{
		name:    o.name("lease"),
		result:  o.oneOf("result", "null", "unknown", "wrong_type", "garbage", "changed", "deferred"),
		onOpen:  o.oneOf("on_open", effects...),
		onRenew: o.oneOf("on_renew", effects...),
		onClose: o.oneOf("on_close", effects...),
		open:    o.block("open").step(),
		script:  ephemeraltest.Script{RenewAfter: o.duration("renew_after"), TTL: o.duration("ttl"), Close: o.block("close").step()},

		portable:      o.flag("portable"),
		closeFailures: o.number("close_failures"),
		expiresAfter:  o.duration("expires_after"),
		replaceAfter:  o.duration("replace_after"),
		leaseID:       o.text("lease_id"),
	}
	for i, v := range as[[]tftypes.Value](o.members["renew"]) {
		p.script.Renew = append(p.script.Renew, o.within(v, o.path.WithAttributeName("renew").WithElementKeyInt(i)).step())
	}
	return p
}

func (o object) encode(ty tftypes.Type) (*tfprotov6.DynamicValue, error) {
	value, err := tfprotov6.NewDynamicValue(ty, tftypes.NewValue(ty, o.members))
	return &value, err
}

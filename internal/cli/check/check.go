// Package check finds out what a provider really does on Renew and Close.
//
// It runs a few trials, each on a new lease of one block and a new process of
// its provider, so that a crash spoils only one. A trial makes its calls at
// once, whatever time the provider asked for.
package check

import (
	"context"
	"io"
	"math/rand/v2"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/run"
)

// Options say how to check, and where to report.
type Options struct {
	Seed                       uint64 // fixes the number and the timing of the calls
	RenewTimeout, CloseTimeout time.Duration

	// Command, if set, runs the user's command with the values and returns its
	// exit status. An error means that it could not be run, or that ctx ended.
	Command func(ctx context.Context, values []run.Value) (status int, err error)

	Out  io.Writer
	JSON bool
}

// A checker is one run of all the trials.
type checker struct {
	Options
	engine *run.Engine
	probe  *run.Probe
	out    *printer
	totals totals

	// What the first trial learns, for the later ones.
	renews     bool          // Open asks for a renewal
	renewFails bool          // so no trial renews more than it must
	renewTakes time.Duration // the shortest Renew so far
}

type totals struct {
	Faults   int `json:"faults"`
	Warnings int `json:"warnings"`
	Opened   int `json:"opened"`
	Closed   int `json:"closed"`
}

// Run checks the block that e's request names in Probe, and returns how many
// faults it found. Errors are what kept it from checking. It closes its own
// leases, also when ctx is cancelled; those that the block needs are e's.
func Run(ctx context.Context, e *run.Engine, o Options) (faults int, diags hcl.Diagnostics) {
	c := &checker{Options: o, engine: e, out: &printer{w: o.Out, json: o.JSON, seed: o.Seed}}
	c.probe, diags = e.Probe(ctx, func(others int) { c.out.announce(len(schedules), others) })
	if diags.HasErrors() {
		return 0, diags
	}
	c.out.address = c.probe.Addr.String()

	for i, s := range schedules {
		r := result{Trial: s.id, title: s.title}
		switch {
		case c.totals.Closed < c.totals.Opened:
			r.skip("an earlier lease could not be closed")
		case s.needsRenewal && !c.renews:
			r.skip("the type does not renew")
		default:
			// Each trial has its own stream, so that what one meets cannot change the next.
			t := &trial{checker: c, result: &r, random: rand.New(rand.NewPCG(o.Seed, uint64(i)))}
			diags = append(diags, t.run(ctx, s.steps)...)
		}
		if ctx.Err() != nil || diags.HasErrors() {
			r.skip("the check was cut short")
		}
		c.totals.Faults += r.count(fault)
		c.totals.Warnings += r.count(warning)
		c.out.trial(r)
		if ctx.Err() != nil || diags.HasErrors() {
			break
		}
	}
	c.out.summary(c.totals, ctx.Err() == nil && !diags.HasErrors())
	if c.out.err != nil {
		diags = append(diags, diag.Errorf(nil, "Cannot write the output", "%v.", c.out.err)...)
	}
	return c.totals.Faults, diags
}

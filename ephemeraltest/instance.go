package ephemeraltest

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/latch"
	"github.com/tflease/tflease/renewal"
)

const (
	secretValue   = "scripted-secret"
	privatePrefix = "private-"

	// dependentDelay is the least that the Close of a lease with Script.DependsOn takes.
	dependentDelay = time.Millisecond
)

// An Instance is a lease that follows a [Script]. It implements
// [ephemeral.ResourceInstance] and is safe for concurrent use.
//
// Its private data is "private-0" at first and "private-N" after the Nth
// rotation. A successor's ends in its generation, as in "private-0/1". It plays
// its steps whatever it is given; judging the calls is the job of [Recorder.Check].
type Instance struct {
	*series
	script     Script
	generation int
	opened     time.Time
	history    *history // nil unless a Recorder opened it

	// Guarded by series.mu.
	renewals  int
	closes    int
	rotations int
	extended  time.Time // when the remote side last restarted the TTL
}

// A series is what all generations of a lease share.
type series struct {
	clock    clock.Clock
	server   *server
	released chan struct{}
	release  sync.Once

	mu                  sync.Mutex
	reopens, successors int
}

// NewInstance opens a lease at the clock's present time. It keeps no history;
// [Recorder.Open] makes one that does.
func NewInstance(clk clock.Clock, s Script) *Instance {
	clk = orSystem(clk)
	shared := &series{clock: clk, server: &server{Backend: s.Backend, start: clk.Now()}, released: make(chan struct{})}
	return shared.open(s, 0)
}

func (s *series) open(script Script, generation int) *Instance {
	now := s.clock.Now()
	return &Instance{series: s, script: script, generation: generation, opened: now, extended: now}
}

// Registration returns what the opening of the lease gave, the same on every
// call. Its Value is a string that differs between generations. The caller may
// change any field, and adds DependsOn and ConfigBody.
func (in *Instance) Registration() ephemeral.ResourceInstanceRegistration {
	reg := ephemeral.ResourceInstanceRegistration{
		Value:     cty.StringVal(secretValue + in.suffix()),
		Impl:      in,
		RenewAt:   after(in.opened, in.script.RenewAfter),
		ExpiresAt: in.expiresAt(in.opened),
		Private:   in.privateData(0),
	}
	if len(in.script.Reopen) > 0 {
		reg.Reopen = in.reopen
	}
	return reg
}

// Backend returns the name of the script's [Backend], by which the tracker
// tells whose closes to slow down together.
func (in *Instance) Backend() string { return in.script.Backend.Name }

// Renew plays the script's next renewal step, and blocks as that says. The
// next request is nil after a failure, and after a Final step that has neither
// new private data nor an expiry to tell of.
func (in *Instance) Renew(ctx context.Context, req renewal.Request) (next *renewal.Request, diags hcl.Diagnostics) {
	c, outcome := in.history.begin(ctx, renewCall, req), turnedAway
	defer func() { in.history.end(c, outcome, next, diags) }()
	if in.server.downAt(in.clock.Now()) {
		return nil, hcl.Diagnostics{failure(downSummary)}
	}

	step := in.take(&in.renewals, in.script.Renew)
	outcome = step.Outcome // kept if play does not return
	outcome, diags = in.play(ctx, c, step, &ticket{})
	if outcome != Succeed {
		return nil, diags
	}
	next, ok := in.extend(step)
	if !ok {
		outcome = Fail
		return nil, append(diags, failure("The lease has expired"))
	}
	return next, diags
}

// Close goes through the script's Backend, plays its next close step, and
// blocks as those say.
func (in *Instance) Close(ctx context.Context, private []byte) (diags hcl.Diagnostics) {
	c, outcome := in.history.begin(ctx, closeCall, renewal.Request{Private: private}), turnedAway
	defer func() { in.history.end(c, outcome, nil, diags) }()
	if in.server.downAt(in.clock.Now()) {
		return hcl.Diagnostics{failure(downSummary)}
	}
	ticket := in.server.admit(in, in.clock.Now())
	if latch.Closed(ticket.refused) {
		return hcl.Diagnostics{failure(busySummary)}
	}

	step := in.take(&in.closes, in.closeSteps())
	if len(in.script.DependsOn) > 0 && in.script.Backend.Latency < dependentDelay {
		step.Delay = max(step.Delay, dependentDelay)
	}
	outcome = step.Outcome // kept if play does not return
	outcome, diags = in.play(ctx, c, step, ticket)
	if outcome == turnedAway {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.closes-- // The call lost its place, and gives its step back.
	}
	return diags
}

func (in *Instance) reopen(ctx context.Context) (reg ephemeral.ResourceInstanceRegistration, diags hcl.Diagnostics) {
	c, outcome := in.history.begin(ctx, reopenCall, renewal.Request{}), turnedAway
	defer func() { in.history.end(c, outcome, nil, diags) }()
	if in.server.downAt(in.clock.Now()) {
		return reg, hcl.Diagnostics{failure(downSummary)}
	}

	script := in.script
	step := in.take(&in.reopens, script.Reopen)
	outcome = step.Outcome // kept if play does not return
	outcome, diags = in.play(ctx, c, step, &ticket{})
	if outcome != Succeed {
		return reg, diags
	}
	if step.Final {
		script.RenewAfter, script.TTL, script.MaxTTL = 0, 0, 0
	}
	in.mu.Lock()
	in.successors++
	successor := in.open(script, in.successors)
	in.mu.Unlock()
	in.history.addSuccessor(successor, c)
	return successor.Registration(), diags
}

// Release makes every delay and hang, now and later, end at once with an
// error, in every generation. A synctest bubble cannot end while a call that
// the tracker has abandoned is still blocked. Release does not wait, and a second
// call does nothing.
func (in *Instance) Release() {
	in.release.Do(func() { close(in.released) })
}

func (in *Instance) closeSteps() []Step {
	return append(slices.Clip(in.script.FirstCloses), in.script.Close)
}

// take returns the next of steps, and counts it as used.
func (in *Instance) take(used *int, steps []Step) Step {
	in.mu.Lock()
	defer in.mu.Unlock()
	step := stepsLeft(*used, steps)[0]
	*used++
	return step
}

// stepsLeft returns at least one step, because the last repeats.
func stepsLeft(used int, steps []Step) []Step {
	if len(steps) == 0 {
		return []Step{{}}
	}
	return steps[min(used, len(steps)-1):]
}

// extend is the remote side's part of a renewal. It fails once the TTL is over.
func (in *Instance) extend(step Step) (next *renewal.Request, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	now := in.clock.Now()
	if before(in.lastMoment(in.extended), now) {
		return nil, false
	}
	in.extended = now

	next = &renewal.Request{ExpiresAt: in.expiresAt(now)}
	if step.Rotate {
		in.rotations++
		next.Private = in.privateData(in.rotations)
	}
	if !step.Final {
		next.RenewAt = after(now, cmp.Or(step.RenewAfter, in.script.RenewAfter))
	} else if next.Private == nil && next.ExpiresAt.IsZero() {
		return nil, true
	}
	return next, true
}

func (in *Instance) expiresAt(extended time.Time) time.Time {
	if in.script.HideTTL {
		return time.Time{}
	}
	return in.lastMoment(extended)
}

// lastMoment returns when the remote side drops the lease, or zero for never.
func (in *Instance) lastMoment(extended time.Time) time.Time {
	return earlier(after(extended, in.script.TTL), after(in.opened, in.script.MaxTTL))
}

// expiry returns when the remote side drops the lease unless it is renewed, or did so.
func (in *Instance) expiry() time.Time {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.lastMoment(in.extended)
}

func (in *Instance) privateData(rotations int) []byte {
	return []byte(privatePrefix + strconv.Itoa(rotations) + in.suffix())
}

// suffix tells a successor's secrets from those of other generations.
func (in *Instance) suffix() string {
	if in.generation == 0 {
		return ""
	}
	return "/" + strconv.Itoa(in.generation)
}

package ephemeraltest

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

const (
	secretValue   = "scripted-secret"
	privatePrefix = "private-"
)

// An Instance is a lease that follows a [Script]. It implements
// [ephemeral.ResourceInstance] and is safe for concurrent use.
//
// Its private data is "private-0" at first and "private-N" after the Nth
// rotation. A successor's ends in its generation, as in "private-0/1". It plays its steps whatever it is given; judging the calls is the
// job of [Recorder.Check].
type Instance struct {
	*lineage
	script     Script
	generation int
	opened     time.Time
	history    *history // nil unless a Recorder opened it

	mu        sync.Mutex
	renewals  int
	closes    int
	rotations int
	extended  time.Time // when the remote side last restarted the TTL
}

// A lineage is what all generations of a lease share.
type lineage struct {
	clock    clock.Clock
	server   *server
	released chan struct{}
	release  sync.Once

	reopens, successors atomic.Int32
}

// NewInstance opens a lease at the clock's present time. It keeps no history;
// [Recorder.Open] makes one that does.
func NewInstance(clk clock.Clock, s Script) *Instance {
	l := &lineage{clock: orSystem(clk), server: &server{Backend: s.Backend}, released: make(chan struct{})}
	return l.open(s, 0)
}

func (l *lineage) open(s Script, generation int) *Instance {
	now := l.clock.Now()
	return &Instance{lineage: l, script: s, generation: generation, opened: now, extended: now}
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
	step := in.renewStep()
	c := in.history.begin(ctx, call{kind: renewCall, request: req})
	outcome := step.Outcome // kept if play does not return
	defer func() { in.history.end(c, outcome, next, diags) }()

	if outcome, diags = in.play(ctx, step); outcome != Succeed {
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
	c := in.history.begin(ctx, call{kind: closeCall, request: renewal.Request{Private: private}})
	outcome := Fail
	defer func() { in.history.end(c, outcome, nil, diags) }()

	delay, ok := in.server.admit(in.clock.Now())
	if !ok {
		return hcl.Diagnostics{failure("Too many calls at once")}
	}
	step := in.closeStep()
	step.Delay = max(step.Delay, 0) + delay
	outcome = step.Outcome // kept if play does not return
	outcome, diags = in.play(ctx, step)
	return diags
}

func (in *Instance) reopen(ctx context.Context) (reg ephemeral.ResourceInstanceRegistration, diags hcl.Diagnostics) {
	script := in.script
	step := script.Reopen[min(int(in.reopens.Add(1)), len(script.Reopen))-1]
	c := in.history.begin(ctx, call{kind: reopenCall})
	outcome := step.Outcome // kept if play does not return
	defer func() { in.history.end(c, outcome, nil, diags) }()

	if outcome, diags = in.play(ctx, step); outcome != Succeed {
		return reg, diags
	}
	if step.Final {
		script.RenewAfter, script.TTL, script.MaxTTL = 0, 0, 0
	}
	successor := in.open(script, int(in.successors.Add(1)))
	in.history.addSuccessor(successor)
	return successor.Registration(), diags
}

// Release makes every delay and hang, now and later, end at once with an
// error, in every generation. A synctest bubble cannot end while a call that the tracker has
// abandoned is still blocked. Release does not wait, and a second call does
// nothing.
func (in *Instance) Release() {
	in.release.Do(func() { close(in.released) })
}

func (in *Instance) closeStep() Step {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closes++
	if in.closes <= len(in.script.FirstCloses) {
		return in.script.FirstCloses[in.closes-1]
	}
	return in.script.Close
}

func (in *Instance) renewStep() Step {
	in.mu.Lock()
	defer in.mu.Unlock()
	steps := in.script.Renew
	if len(steps) == 0 {
		return Step{}
	}
	in.renewals++
	return steps[min(in.renewals, len(steps))-1]
}

// extend is the remote side's part of a renewal. It fails once the TTL is over.
func (in *Instance) extend(step Step) (next *renewal.Request, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	now := in.clock.Now()
	// Round drops the monotonic reading: a server's clock runs while ours sleeps.
	if end := in.lastMoment(in.extended); !end.IsZero() && now.Round(0).After(end) {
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
	end, limit := after(extended, in.script.TTL), after(in.opened, in.script.MaxTTL)
	if end.IsZero() || !limit.IsZero() && limit.Round(0).Before(end) {
		return limit
	}
	return end
}

// after returns t.Add(d), or the zero time if d is zero.
func after(t time.Time, d time.Duration) time.Time {
	if d == 0 {
		return time.Time{}
	}
	return t.Add(d)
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

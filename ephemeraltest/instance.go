package ephemeraltest

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync"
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
// rotation. It plays its steps whatever it is given; judging the calls is the
// job of [Recorder.Check].
type Instance struct {
	clock    clock.Clock
	script   Script
	opened   time.Time
	history  *history // nil unless a Recorder opened it
	released chan struct{}
	release  sync.Once

	mu        sync.Mutex
	renewals  int
	rotations int
	extended  time.Time // when the remote side last restarted the TTL
}

// NewInstance opens a lease at the clock's present time. It keeps no history;
// [Recorder.Open] makes one that does.
func NewInstance(clk clock.Clock, s Script) *Instance {
	clk = orSystem(clk)
	now := clk.Now()
	return &Instance{clock: clk, script: s, opened: now, extended: now, released: make(chan struct{})}
}

// Registration returns what the opening of the lease gave, the same on every
// call. Its Value is a string. The caller may change any field, and adds
// DependsOn and ConfigBody.
func (in *Instance) Registration() ephemeral.ResourceInstanceRegistration {
	return ephemeral.ResourceInstanceRegistration{
		Value:     cty.StringVal(secretValue),
		Impl:      in,
		RenewAt:   after(in.opened, in.script.RenewAfter),
		ExpiresAt: in.expiresAt(in.opened),
		Private:   privateData(0),
	}
}

// Renew plays the script's next renewal step, and blocks as that says. The
// next request is nil after a failure, and after a Final step that has neither
// new private data nor an expiry to tell of.
func (in *Instance) Renew(ctx context.Context, req renewal.Request) (next *renewal.Request, diags hcl.Diagnostics) {
	step := in.nextStep()
	c := in.history.begin(ctx, call{request: req})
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

// Close plays the script's Close step, on every call, and blocks as that says.
func (in *Instance) Close(ctx context.Context, private []byte) (diags hcl.Diagnostics) {
	c := in.history.begin(ctx, call{closes: true, request: renewal.Request{Private: private}})
	outcome := in.script.Close.Outcome // kept if play does not return
	defer func() { in.history.end(c, outcome, nil, diags) }()

	outcome, diags = in.play(ctx, in.script.Close)
	return diags
}

// Release makes every delay and hang, now and later, end at once with an
// error. A synctest bubble cannot end while a call that the tracker has
// abandoned is still blocked. Release does not wait, and a second call does
// nothing.
func (in *Instance) Release() {
	in.release.Do(func() { close(in.released) })
}

func (in *Instance) nextStep() Step {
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
	if in.script.TTL != 0 && now.Round(0).Sub(in.extended) > in.script.TTL {
		return nil, false
	}
	in.extended = now

	next = &renewal.Request{ExpiresAt: in.expiresAt(now)}
	if step.Rotate {
		in.rotations++
		next.Private = privateData(in.rotations)
	}
	if !step.Final {
		next.RenewAt = after(now, cmp.Or(step.RenewAfter, in.script.RenewAfter))
	} else if next.Private == nil && next.ExpiresAt.IsZero() {
		return nil, true
	}
	return next, true
}

// interrupted is how a call ends when its context or Release cuts it short.
const interrupted Outcome = "interrupted"

func (in *Instance) play(ctx context.Context, step Step) (Outcome, hcl.Diagnostics) {
	if !in.wait(ctx, step) {
		diag := failure("The call was interrupted")
		if err := ctx.Err(); err != nil {
			diag.Detail = err.Error()
		}
		return interrupted, hcl.Diagnostics{diag}
	}
	var diags hcl.Diagnostics
	if step.Warning != "" {
		diags = append(diags, &hcl.Diagnostic{Severity: hcl.DiagWarning, Summary: step.Warning})
	}
	switch step.Outcome {
	case Succeed:
		return Succeed, diags
	case Fail:
		diags = append(diags, failure(cmp.Or(step.Message, "Scripted failure")))
	case Panic:
		panic(cmp.Or(step.Message, "scripted panic"))
	case Goexit:
		runtime.Goexit()
	default:
		diags = append(diags, failure(fmt.Sprintf("The script has an unknown outcome %q", step.Outcome)))
	}
	return Fail, diags
}

// wait sits out the step's delay or hang, and reports whether it got to the end.
func (in *Instance) wait(ctx context.Context, step Step) bool {
	var elapsed chan struct{}
	if step.Outcome != Hang {
		if step.Delay <= 0 {
			return true
		}
		// Unlike Timer, AfterFunc is exact on a Mock.
		elapsed = make(chan struct{})
		timer := in.clock.AfterFunc(step.Delay, func() { close(elapsed) })
		defer timer.Stop()
	}
	done := ctx.Done()
	if step.IgnoreContext {
		done = nil
	}
	select {
	case <-elapsed:
		return true
	case <-done:
	case <-in.released:
	}
	return false
}

func (in *Instance) expiresAt(extended time.Time) time.Time {
	if in.script.HideTTL {
		return time.Time{}
	}
	return after(extended, in.script.TTL)
}

// after is t.Add(d), but no time at all for a d of zero.
func after(t time.Time, d time.Duration) time.Time {
	if d == 0 {
		return time.Time{}
	}
	return t.Add(d)
}

func privateData(rotations int) []byte {
	return strconv.AppendInt([]byte(privatePrefix), int64(rotations), 10)
}

func failure(summary string) *hcl.Diagnostic {
	return &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary}
}

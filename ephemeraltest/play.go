package ephemeraltest

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/latch"
)

// These are how a call ends that does not get to its step's Outcome.
const (
	interrupted Outcome = "interrupted" // by its context, or by Release
	turnedAway  Outcome = "turned away" // by a back end that is down or busy
)

const (
	downSummary = "The back end is down"
	busySummary = "Too many calls at once"
)

// play sits out the step's delay or hang, and the ticket's, and then acts out
// the step's Outcome. Only a Close has a ticket that is not zero.
func (in *Instance) play(ctx context.Context, c *call, step Step, t *ticket) (Outcome, hcl.Diagnostics) {
	if !in.wait(ctx, c, step, t) {
		if latch.Closed(t.refused) {
			return turnedAway, hcl.Diagnostics{failure(busySummary)}
		}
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
		diag := failure(cmp.Or(step.Message, "Scripted failure"))
		if step.Final {
			diag.Extra = &ephemeral.DiagnosticExtra{Final: true}
		}
		diags = append(diags, diag)
	case Panic:
		panic(cmp.Or(step.Message, "scripted panic"))
	case Goexit:
		runtime.Goexit()
	default:
		diags = append(diags, failure(fmt.Sprintf("The script has an unknown outcome %q", step.Outcome)))
	}
	return Fail, diags
}

// wait reports whether it got to the end of the delay.
func (in *Instance) wait(ctx context.Context, c *call, step Step, t *ticket) bool {
	cancelled := ctx.Done()
	if step.IgnoreContext {
		cancelled = nil
	}
	if step.Outcome == Hang {
		return in.sleep(c, nil, cancelled, t.refused)
	}
	// The ticket may have been moved back in a queue while we slept.
	for slept := time.Duration(0); ; {
		left := max(step.Delay, 0) + in.server.delayOf(t) - slept
		if left <= 0 {
			return true
		}
		elapsed, end := make(chan struct{}), in.clock.Now().Add(left)
		timer := in.clock.AfterFunc(left, func() { close(elapsed) }) // unlike Timer, exact on a Mock
		completed := in.sleep(c, elapsed, cancelled, t.refused)
		timer.Stop()
		// Timers of one moment fire in any order, so the delay is made to win a tie with a timeout.
		if !completed && !in.clock.Now().Equal(end) {
			return false
		}
		slept += left
	}
}

// sleep is the only place where a scripted call blocks. It reports whether elapsed woke it.
func (in *Instance) sleep(c *call, elapsed, cancelled, refused <-chan struct{}) bool {
	in.history.block(c, elapsed, cancelled, refused, in.released)
	select {
	case <-elapsed:
		return true
	case <-cancelled:
	case <-refused:
	case <-in.released:
	}
	return false
}

func failure(summary string) *hcl.Diagnostic {
	return &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary}
}

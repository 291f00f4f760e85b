package ephemeraltest

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"
)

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

func failure(summary string) *hcl.Diagnostic {
	return &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary}
}

// A server plays a [Backend]. It needs no goroutine, because every call takes
// equally long and none is withdrawn, so a call's end is known at its start.
type server struct {
	Backend
	mu   sync.Mutex
	ends []time.Time // of the last Capacity calls that it took, oldest first
}

// admit returns how long a call that comes now will take, unless it is refused.
func (s *server) admit(now time.Time) (delay time.Duration, ok bool) {
	delay = max(s.Latency, 0)
	if s.Capacity <= 0 {
		return delay, true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.ends) == s.Capacity {
		wait := max(s.ends[0].Sub(now), 0)
		if wait > 0 && !s.Queues {
			return 0, false
		}
		delay, s.ends = delay+wait, slices.Delete(s.ends, 0, 1)
	}
	s.ends = append(s.ends, now.Add(delay))
	return delay, true
}

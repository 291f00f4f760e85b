package fakeprovider

import (
	"context"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
)

// A backend stands for the service behind a provider, which can take only so
// many Close calls at once.
type backend struct {
	throttle int64         // calls beyond this many are refused; zero is no limit
	turn     chan struct{} // if not nil, calls wait here to go one at a time
	running  atomic.Int64
}

func newBackend(config object) *backend {
	b := &backend{throttle: config.number("throttle")}
	if config.flag("queue") {
		b.turn = make(chan struct{}, 1)
	}
	return b
}

// admit lets a call in, or says why not. An admitted call must call leave.
func (b *backend) admit(ctx context.Context) (leave func(), refusal hcl.Diagnostics) {
	if b.turn != nil {
		select {
		case b.turn <- struct{}{}:
			return func() { <-b.turn }, nil
		case <-ctx.Done():
			return nil, failure("Gave up in the queue")
		}
	}
	for {
		running := b.running.Load()
		if b.throttle > 0 && running >= b.throttle {
			return nil, failure("429 Too Many Requests")
		}
		if b.running.CompareAndSwap(running, running+1) {
			return func() { b.running.Add(-1) }, nil
		}
	}
}

func failure(summary string) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary}}
}

package sim

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/ephemeraltest"
	"github.com/tflease/tflease/renewal"
)

// closingKey marks a context with the closing that it was passed to.
type closingKey struct{}

func (r *runner) do(ctx context.Context, op Op, from caller) {
	switch op.Kind {
	case ephemeraltest.OpOpen:
		r.open(ctx, op)
	case ephemeraltest.OpRead:
		r.read(op.Addr)
	case ephemeraltest.OpCancel:
		r.log(func(now stamp) {
			for l, cancel := range r.cancels {
				if l.addr == op.Addr {
					l.cancel = min(l.cancel, now.at)
					cancel()
				}
			}
		})
	case ephemeraltest.OpCloseInstances, opClose:
		r.close(ctx, op, from)
	}
}

func (r *runner) read(addr addrs.AbsResourceInstance) {
	rd := read{addr: addr}
	r.log(func(now stamp) { rd.begin = now })
	rd.value, rd.live = r.tracker.InstanceValue(addr)
	r.log(func(now stamp) { rd.end = now; r.reads = append(r.reads, rd) })
}

func (r *runner) close(ctx context.Context, op Op, from caller) {
	c := &closing{all: op.Kind == opClose, resource: op.Addr.ConfigResource(), from: from}
	ctx, cancel := context.WithCancel(context.WithValue(ctx, closingKey{}, c))
	defer cancel()
	if op.Twist == cancelledContext {
		cancel()
	}
	r.log(func(now stamp) { c.span = span{now, notYet}; r.closings = append(r.closings, c) })
	var diags hcl.Diagnostics
	if c.all {
		diags = r.tracker.Close(ctx)
	} else {
		diags = r.tracker.CloseInstances(ctx, c.resource)
	}
	r.log(func(now stamp) { c.end, c.diags = now, diags })
}

func (r *runner) open(ctx context.Context, op Op) {
	l := &lease{addr: op.Addr, op: op, cancel: never}
	if op.Twist == managedAddress {
		l.addr.Resource.Resource.Mode = addrs.ManagedResourceMode
	}
	var reg ephemeral.ResourceInstanceRegistration
	if l.hasImpl() {
		reg = r.recorder.Open(l.addr, op.Script).Registration()
	} else if op.Twist == renewingPlaceholder {
		reg.RenewAt = r.clock.Now().Add(time.Second)
	}
	if reopen := reg.Reopen; reopen != nil {
		reg.Reopen = func(ctx context.Context) (ephemeral.ResourceInstanceRegistration, hcl.Diagnostics) {
			return r.reopen(ctx, l, reopen)
		}
	}

	ctx, cancel := context.WithCancel(ctx)
	r.log(func(now stamp) {
		r.addLease(l, &reg)
		l.register, r.cancels[l] = span{now, notYet}, cancel
		if op.Twist == cancelledContext {
			l.cancel = now.at
			cancel()
		}
	})
	reg.DependsOn = op.DependsOn
	diags := r.tracker.RegisterInstance(ctx, l.addr, reg)
	r.log(func(now stamp) { l.register.end, l.diags = now, diags })
}

// addLease names l and enters it in the history, which must be locked. It gives
// reg a value, a block and an Impl that lead back to l.
func (r *runner) addLease(l *lease, reg *ephemeral.ResourceInstanceRegistration) {
	l.name = "lease" + strconv.Itoa(len(r.leases))
	l.value = cty.StringVal(secretPrefix + l.name).Mark("ephemeral")
	l.opening = renewal.Request{RenewAt: reg.RenewAt, ExpiresAt: reg.ExpiresAt, Private: slices.Clone(reg.Private)}
	r.leases = append(r.leases, l)

	block := hcl.Range{Filename: l.name}
	reg.Value, reg.ConfigBody = l.value, &hclsyntax.Body{SrcRange: block, EndRange: block}
	if reg.Impl != nil {
		reg.Impl = &impl{r, l, reg.Impl}
	}
}

// after calls f on a goroutine of its own, once d has passed.
func (r *runner) after(d time.Duration, f func()) {
	if d == 0 {
		go f()
		return
	}
	r.clock.AfterFunc(d, f)
}

// fetchWaves is the runtime's side of replacement: it reads the new values, and
// releases the old.
func (r *runner) fetchWaves() {
	for {
		fetched, err := r.tracker.NextWave(context.Background())
		if err != nil {
			return
		}
		w := &wave{replaced: fetched.Replaced}
		r.log(func(now stamp) { w.stamp, r.waves = now, append(r.waves, w) })
		for _, addr := range w.replaced {
			r.read(addr)
		}
		if d := r.options.Replacing.ReleaseAfter; d >= 0 {
			r.after(d, func() { r.release(w, fetched) })
		}
	}
}

func (r *runner) release(w *wave, fetched *ephemeral.Wave) {
	c := &closing{wave: w}
	r.log(func(now stamp) { c.span, w.release, r.closings = span{now, notYet}, c, append(r.closings, c) })
	diags := fetched.Release(context.WithValue(context.Background(), closingKey{}, c))
	r.log(func(now stamp) { c.end, c.diags = now, diags })
}

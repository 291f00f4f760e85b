package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/provider"
)

// openBlock is a block whose instances have been opened or read.
type openBlock struct {
	*plan
	values []cty.Value // by instance
	args   []cty.Value // of a data block, to tell whether it must be read again
}

// instance is one instance of an ephemeral block.
type instance struct {
	block  *resourceNode
	addr   addrs.AbsResourceInstance
	number int       // in the block's plan
	under  *leaseSet // what it stands on
}

// lease is an instance on its way from its arguments to the tracker.
type lease struct {
	instance
	args    cty.Value
	process *process
	// scope has what the block refers to, and self once the lease is open.
	scope        scope
	registration ephemeral.ResourceInstanceRegistration
	began        time.Time // of the Open call, before which its lifetime cannot have started
	// forget is set only on a successor. It drops the successor's secrets, once
	// nothing can show them any more.
	forget func()
}

// open opens or reads every instance.
func (p *plan) open(w *walk, res *result) bool {
	if expanded := w.hooks().Expanded; expanded != nil {
		expanded(p.node.addr(), p.total)
	}
	b := &openBlock{plan: p, values: make([]cty.Value, p.total)}
	one := func(i int) bool { return b.openInstance(w, instance{p.node, p.addr(i), i, res.leases}) }
	if !p.node.leases() {
		b.args = make([]cty.Value, p.total)
		one = func(i int) bool { return b.readInstance(w, i, res.previous) }
	}
	if !w.inParallel(p.total, func(i int) bool { return w.spotCheck(res.leases) && one(i) }) {
		return false
	}
	res.block, res.values = b, p.gather(b.values)
	// A block without leases passes on those that it stands on.
	if p.node.leases() && p.total > 0 {
		res.leases = w.leaseSets.of(b)
	}
	return true
}

// hooks are silent during a replacement, which the tracker's events tell of.
func (w *walk) hooks() Hooks {
	if w.pass == refreshing {
		return Hooks{}
	}
	return w.req.Hooks
}

// announced makes a provider's call between the hooks Start and End.
func (w *walk) announced(addr addrs.AbsResourceInstance, call func() hcl.Diagnostics) hcl.Diagnostics {
	hooks := w.hooks()
	if hooks.Start != nil {
		hooks.Start(addr)
	}
	began := time.Now()
	diags := call()
	if hooks.End != nil {
		hooks.End(addr, time.Since(began), diags.HasErrors())
	}
	return diags
}

func (b *openBlock) openInstance(w *walk, inst instance) bool {
	var diags hcl.Diagnostics
	l := &lease{instance: inst, process: b.process}
	if w.current.replacing() { // the walk's own results may be out of date
		var release func()
		if l, release, diags = w.prepare(w.ctx, inst, w.secrets); l != nil {
			defer release()
		}
	} else {
		l.scope, l.args, diags = b.arguments(w, inst.number)
	}
	if !w.report(ofInstance(inst.addr, diags)) {
		return false
	}
	diags = w.announced(inst.addr, func() hcl.Diagnostics { return w.openAndRegister(l) })
	b.values[inst.number] = l.registration.Value
	return w.report(ofInstance(inst.addr, w.fromProvider(diags, b.node.resource.Range))) &&
		w.report(ofInstance(inst.addr, b.node.postconditions(l.scope)))
}

func (w *walk) openAndRegister(l *lease) hcl.Diagnostics {
	diags := l.open(w.ctx, l.process.provider)
	if diags.HasErrors() {
		return diags
	}
	if l.process != w.results[l.block.provider].process { // finishOpening knows only the walk's own
		w.watch(l.process)
	}
	// The tracker gets the lease after an error too, to close it.
	diags = append(diags, w.adjust(l)...)
	diags = append(diags, w.tracker.RegisterInstance(context.WithoutCancel(w.ctx), l.addr, l.registration)...)
	if leased := w.req.Hooks.Leased; leased != nil && !diags.HasErrors() {
		leased(l.addr, l.registration.RenewAt, l.registration.ExpiresAt)
	}
	return diags
}

// open fills in l's registration. Its diagnostics are not scrubbed.
func (l *lease) open(ctx context.Context, on *provider.Provider) (diags hcl.Diagnostics) {
	l.began = time.Now()
	l.registration, diags = on.Open(ctx, provider.OpenRequest{
		Addr: l.addr, Config: l.args, ConfigBody: l.block.resource.Arguments.Body, DependsOn: l.under.dependsOn(),
	})
	if !diags.HasErrors() {
		l.registration.Value = l.block.types.share(l.registration.Value)
		addResult(l.scope.secrets, l.registration.Value, l.args) // before a renewal can echo it
		l.scope = l.block.withSelf(l.scope, l.registration.Value)
	}
	return diags
}

// readInstance reads instance i of a data block, unless the previous result has
// it for the same arguments and from the same process.
func (b *openBlock) readInstance(w *walk, i int, previous *result) bool {
	addr := b.addr(i)
	s, args, diags := b.arguments(w, i)
	if !w.report(ofInstance(addr, diags)) {
		return false
	}
	b.args[i] = args
	if previous != nil && previous.block.process == b.process && i < previous.block.total && previous.block.args[i].RawEquals(args) {
		b.values[i] = previous.block.values[i]
		addResult(w.secrets, b.values[i], args) // the previous result's are about to be forgotten
		return true
	}
	diags = w.announced(addr, func() (diags hcl.Diagnostics) {
		b.values[i], diags = b.read(w, addr, args)
		return diags
	})
	return w.report(ofInstance(addr, w.fromProvider(diags, b.node.resource.Range))) &&
		w.report(ofInstance(addr, b.node.postconditions(b.node.withSelf(s, b.values[i]))))
}

func (p *plan) read(w *walk, addr addrs.AbsResourceInstance, args cty.Value) (val cty.Value, diags hcl.Diagnostics) {
	r := p.node.resource
	if p.process == nil {
		val, diags = w.state().Remote(w.ctx, addr, args)
	} else {
		val, diags = p.process.provider.ReadDataSource(w.ctx, r.Addr.Type, args, r.Arguments.Body)
	}
	if diags.HasErrors() {
		return cty.NilVal, diags
	}
	if isEphemeral(args) { // any of the result may be made from it
		val = val.Mark(provider.Ephemeral)
	}
	val = p.node.types.share(val)
	addResult(w.secrets, val, args)
	return val, diags
}

// typeSharer lets the instances of a block share one copy of their type. Each
// decoded object has its own, which is larger than its values.
type typeSharer struct{ first atomic.Pointer[cty.Type] }

// share gives val, with the first value's type if that is equal to its own.
func (s *typeSharer) share(val cty.Value) cty.Value {
	s.first.CompareAndSwap(nil, new(val.Type()))
	// The elements of a list all have the type of its first.
	if first := *s.first.Load(); first.Equals(val.Type()) {
		plain, marked := val.Unmark()
		return cty.ListVal([]cty.Value{cty.NullVal(first), plain}).Index(cty.NumberIntVal(1)).WithMarks(marked)
	}
	return val
}

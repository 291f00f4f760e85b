package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
)

// readsPerInstance is how many of the leases that a block stands on are looked
// at for each of its instances, on average. With more than that, not every
// instance looks, so that its cost does not grow with their number.
const readsPerInstance = 64

// earlyValidations is how many instances of a block its provider validates
// before anything opens. It validates each again as it opens it, so asking about
// all would add a third to the calls of a large block.
const earlyValidations = 32

func resourceAddr(r *config.Resource) addrs.Resource {
	if r.Data {
		return addrs.Resource{Mode: addrs.DataResourceMode, Type: r.Type, Name: r.Name}
	}
	return addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: r.Type, Name: r.Name}
}

// resourceVisit is one pass over an ephemeral or a data block.
type resourceVisit struct {
	*walk
	expansion
	node     *node
	result   *result
	provider *provider.Provider
	decoder  *decoder
	scope    scope
}

func (w *walk) visitResource(n *node, res *result, s scope) bool {
	r, p := n.resource, w.results[n.host].provider
	lookup := p.EphemeralResourceSchema
	if r.Data {
		lookup = p.DataSourceSchema
	}
	schema, diags := lookup(r.Type)
	if !w.report(placed(diags, r.TypeRange)) {
		return false
	}
	res.object = schema.ImpliedType()
	if !w.checkAttributes(n) {
		return false
	}
	x, diags := s.expand(r)
	if !w.report(diags) {
		return false
	}
	if total := w.instances.Add(int64(x.count)); total > maxInstances {
		w.failed.Store(true)
		if total-int64(x.count) <= maxInstances { // only the block that crosses the limit says so
			w.report(tooManyInstances(r.Range))
		}
		return false
	}
	v := &resourceVisit{walk: w, expansion: x, node: n, result: res, provider: p, decoder: newDecoder(schema), scope: s}
	switch {
	case w.pass != opening:
		return v.check()
	case !x.known:
		return w.report(diag.Errorf(&r.Range, "Value not known", "The instances of %s are still unknown with everything open.", n.addr))
	}
	return v.open()
}

// forEach calls do for 0 to n-1, several at once, until a call fails.
func (v *resourceVisit) forEach(n int, do func(i int) bool) bool {
	var next atomic.Int64
	var failed atomic.Bool
	work := func() {
		for i := int(next.Add(1)) - 1; i < n && !failed.Load(); i = int(next.Add(1)) - 1 {
			v.calls <- struct{}{} // each holder's call is bounded, and ends with the context
			if v.stopped() || !do(i) {
				failed.Store(true)
			}
			<-v.calls
		}
	}
	var group sync.WaitGroup
	for range min(n, v.req.Parallelism) - 1 {
		group.Go(work)
	}
	work()
	group.Wait()
	return !failed.Load()
}

// arguments checks an instance's preconditions and evaluates its body.
func (v *resourceVisit) arguments(s scope) (cty.Value, hcl.Diagnostics) {
	if diags := s.check(v.block.Preconditions, "Resource precondition failed"); diags.HasErrors() {
		return cty.NilVal, diags
	}
	args, diags := s.decode(v.block.Arguments.Body, v.decoder)
	if !diags.HasErrors() {
		v.secrets.Add(args, cty.NilVal)
	}
	return args, diags
}

// sharingArguments gives arguments, or a function that evaluates only once if
// the instances cannot differ.
func (v *resourceVisit) sharingArguments() func(scope) (cty.Value, hcl.Diagnostics) {
	if v.count < 2 || v.node.perInstance || slices.ContainsFunc(v.node.exprs, mayCall) {
		return v.arguments
	}
	args, diags := v.arguments(v.scope)
	if len(diags) > 0 { // each instance reports its own
		return v.arguments
	}
	return func(scope) (cty.Value, hcl.Diagnostics) { return args, nil }
}

// mayCall reports whether expr may call a function. Some, such as uuid, give
// each instance another result.
func mayCall(expr config.Expression) bool {
	node, native := expr.Expression.(hclsyntax.Node)
	if !native {
		return true
	}
	found := false
	_ = hclsyntax.VisitAll(node, func(n hclsyntax.Node) hcl.Diagnostics {
		_, call := n.(*hclsyntax.FunctionCallExpr)
		found = found || call
		return nil
	})
	return found
}

func (v *resourceVisit) postconditions(s scope, self cty.Value) hcl.Diagnostics {
	if len(v.block.Postconditions) == 0 {
		return nil
	}
	return s.with(map[string]cty.Value{"self": self}).check(v.block.Postconditions, "Resource postcondition failed")
}

func (v *resourceVisit) instanceAddr(key addrs.InstanceKey) addrs.AbsResourceInstance {
	return resourceAddr(v.block).Instance(key).Absolute(addrs.RootModuleInstance)
}

// check finds the errors that do not depend on any provider's result.
func (v *resourceVisit) check() bool {
	self := cty.UnknownVal(v.result.object)
	if !v.block.Data {
		self = self.Mark(provider.Ephemeral)
	}
	v.result.value = cty.DynamicVal
	if v.known {
		v.result.value = v.gather(slices.Repeat([]cty.Value{self}, v.count))
	}

	if !v.known || v.count == 0 {
		// With no instance, the values that the body uses need not suit it.
		return v.forEach(1, func(int) bool {
			s := v.scopeOf(v.node, true).with(v.anyInstance())
			args, diags := s.decode(v.block.Arguments.Body, v.decoder)
			return v.report(diags) && v.report(v.validate(args))
		})
	}
	distinct := v.count
	if !v.node.perInstance {
		distinct = 1
	}
	return v.forEach(distinct, func(i int) bool {
		key, names := v.instance(i)
		s := v.scope.with(names)
		args, diags := v.arguments(s)
		if !diags.HasErrors() && (i < earlyValidations || v.pass == validating) {
			diags = append(diags, v.validate(args)...)
		}
		if !diags.HasErrors() {
			diags = append(diags, v.postconditions(s, self)...)
		}
		if v.node.perInstance {
			diags = ofInstance(v.instanceAddr(key), diags)
		}
		return v.report(diags)
	})
}

func (v *resourceVisit) validate(args cty.Value) hcl.Diagnostics {
	call := v.provider.ValidateEphemeralResource
	if v.block.Data {
		call = v.provider.ValidateDataSource
	}
	return v.fromProvider(call(v.ctx, v.block.Type, args, v.block.Arguments.Body), v.block.Range)
}

// open opens or reads every instance.
func (v *resourceVisit) open() bool {
	hooks := v.req.Hooks
	if hooks.Expanded != nil {
		hooks.Expanded(addrs.ConfigResource{Resource: resourceAddr(v.block)}, v.count)
	}
	var dependsOn []addrs.ConfigResource
	reads := 0
	for _, l := range v.result.leases {
		dependsOn = append(dependsOn, l.instances[0].ConfigResource())
		reads += len(l.instances)
	}

	arguments := v.sharingArguments()
	instances, values := make([]addrs.AbsResourceInstance, v.count), make([]cty.Value, v.count)
	ok := v.forEach(v.count, func(i int) bool {
		if i%(1+reads/readsPerInstance) == 0 && !v.checkLive(v.result.leases) {
			return false
		}
		key, names := v.instance(i)
		addr, s := v.instanceAddr(key), v.scope.with(names)
		args, diags := arguments(s)
		if !v.report(ofInstance(addr, diags)) {
			return false
		}

		if hooks.Start != nil {
			hooks.Start(addr)
		}
		began := time.Now()
		instances[i] = addr
		if v.block.Data {
			values[i], diags = v.read(args)
		} else {
			values[i], diags = v.lease(addr, args, dependsOn)
		}
		if hooks.End != nil {
			hooks.End(addr, time.Since(began), diags.HasErrors())
		}
		return v.report(ofInstance(addr, v.fromProvider(diags, v.block.Range))) &&
			v.report(ofInstance(addr, v.postconditions(s, values[i])))
	})
	if !ok {
		return false
	}
	v.result.value = v.gather(values)
	// A block without leases passes on those that it stands on.
	if !v.block.Data && v.count > 0 {
		v.result.leases = []*leases{{node: v.node, instances: instances}}
	}
	return true
}

func (v *resourceVisit) lease(addr addrs.AbsResourceInstance, args cty.Value, dependsOn []addrs.ConfigResource) (cty.Value, hcl.Diagnostics) {
	reg, diags := v.provider.Open(v.ctx, provider.OpenRequest{Addr: addr, Config: args, ConfigBody: v.block.Arguments.Body, DependsOn: dependsOn})
	if diags.HasErrors() {
		return cty.NilVal, diags
	}
	v.secrets.Add(reg.Value, args) // before a renewal can echo it
	return reg.Value, append(diags, v.tracker.RegisterInstance(context.WithoutCancel(v.ctx), addr, reg)...)
}

func (v *resourceVisit) read(args cty.Value) (cty.Value, hcl.Diagnostics) {
	val, diags := v.provider.ReadDataSource(v.ctx, v.block.Type, args, v.block.Arguments.Body)
	if diags.HasErrors() {
		return cty.NilVal, diags
	}
	if isEphemeral(args) { // any of the result may be made from it
		val = val.Mark(provider.Ephemeral)
	}
	v.secrets.Add(val, args)
	return val, diags
}

// ofInstance says which instance diags are about, in their Extra.
func ofInstance(addr addrs.AbsResourceInstance, diags hcl.Diagnostics) hcl.Diagnostics {
	for _, d := range diags {
		extra := ephemeral.DiagnosticExtra{Wrapped: d.Extra}
		if own, ok := d.Extra.(*ephemeral.DiagnosticExtra); ok {
			extra = *own
		}
		extra.Addr = addr
		d.Extra = &extra
	}
	return diags
}

func instanceOf(d *hcl.Diagnostic) addrs.AbsResourceInstance {
	if extra, ok := d.Extra.(*ephemeral.DiagnosticExtra); ok {
		return extra.Addr
	}
	return addrs.AbsResourceInstance{}
}

package eval

import (
	"context"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// Instances are the needed instances of a block, with what they refer to as it
// was at one time. They are numbered from 0, through all the instances of the
// block's module. They are safe for concurrent use.
type Instances struct {
	Block *Block

	frame      *frame
	decoder    *decoder
	expansions []expansion // by instance of the module
	needed     []position
	shared     map[int]alike // for each instance of the module that has several
	numbers    func() map[addrs.AbsResourceInstance]int
}

// position is where an instance is: in which instance of its module, and where
// in the block's expansion there.
type position struct{ module, index int }

// alike is what the instances in one instance of a module have in common.
type alike struct {
	scope scope
	args  cty.Value // cty.NilVal if they may differ
}

func neededInstances(b *Block, f *frame, expansions []expansion) *Instances {
	in := &Instances{Block: b, frame: f, expansions: expansions}
	for _, m := range f.modules.all {
		x := &expansions[m.index]
		for i := range x.count {
			if f.need.hasIn(m, x.key(i)) {
				in.needed = append(in.needed, position{m.index, i})
			}
		}
	}
	in.numbers = sync.OnceValue(func() map[addrs.AbsResourceInstance]int {
		numbers := make(map[addrs.AbsResourceInstance]int, in.Len())
		for i := range in.needed {
			numbers[in.Addr(i)] = i
		}
		return numbers
	})
	return in
}

// prepare readies the instances for their arguments to be evaluated with d.
func (in *Instances) prepare(d *decoder) {
	in.decoder, in.shared = d, map[int]alike{}
	for i, at := range in.needed {
		if _, done := in.shared[at.module]; !done && i > 0 && in.needed[i-1].module == at.module {
			in.shared[at.module] = in.share(in.frame.scopeIn(in.frame.modules.all[at.module]))
		}
	}
	if len(in.needed) > 1 {
		in.decoder = d.forBody(in.Block.Resource.Arguments.Body)
	}
}

func (in *Instances) share(s scope) alike {
	shared := alike{scope: s}
	if !in.Block.perInstance && !in.Block.impure {
		if args, diags := in.decode(s); len(diags) == 0 { // else each instance reports its own
			shared.args = args
		}
	}
	return shared
}

// partial reports whether there may be more instances, which only opening will tell.
func (in *Instances) partial() bool {
	return in.frame.modules.partial || slices.ContainsFunc(in.frame.modules.all, func(m moduleInstance) bool {
		return !in.expansions[m.index].known && in.frame.need.has(m.keys)
	})
}

// Len gives the number of instances.
func (in *Instances) Len() int { return len(in.needed) }

// Addr gives the address of instance i.
func (in *Instances) Addr(i int) addrs.AbsResourceInstance {
	at := in.needed[i]
	return in.Block.Resource.Addr.Instance(in.expansions[at.module].key(at.index)).Absolute(in.frame.modules.all[at.module].addr)
}

// Find gives the number that instance i of earlier has now, or an error if it is gone.
func (in *Instances) Find(earlier *Instances, i int) (int, hcl.Diagnostics) {
	addr := earlier.Addr(i)
	if i < in.Len() && in.Addr(i) == addr {
		return i, nil
	}
	if number, ok := in.numbers()[addr]; ok {
		return number, nil
	}
	return 0, instancesChanged(in.Block.name, in.Block.Resource.Range)
}

func instancesChanged(name string, at hcl.Range) hcl.Diagnostics {
	return diag.Errorf(&at, "Instances have changed",
		"Evaluated anew, %s would have other instances. A replacement cannot add or remove any.", name)
}

// gather makes the block's value in each instance of its module. An instance
// that has none among results gets the value other.
func (in *Instances) gather(results []cty.Value, other cty.Value) []cty.Value {
	values, next := make([]cty.Value, len(in.expansions)), 0
	for module, x := range in.expansions {
		all := slices.Repeat([]cty.Value{other}, x.count)
		for ; next < len(results) && in.needed[next].module == module; next++ {
			all[in.needed[next].index] = results[next]
		}
		values[module] = x.gather(all)
	}
	return values
}

// distinct lists the instances that have to be checked: one of each lot that
// cannot differ in their faults.
func (in *Instances) distinct() []int {
	var numbers []int
	uniform := in.frame.uniform()
	for i, at := range in.needed {
		if i > 0 && at.module != in.needed[i-1].module {
			if uniform && in.frame.need.all {
				break
			}
		} else if i > 0 && !in.Block.perInstance {
			continue
		}
		numbers = append(numbers, i)
	}
	return numbers
}

// An Instance is one instance of a block, ready to be opened or read.
type Instance struct {
	Addr addrs.AbsResourceInstance
	Args cty.Value

	block *Block
	scope scope
}

// Instance evaluates the preconditions and arguments of instance i. The secrets
// among them, and later those of its result, are recorded in secrets.
func (in *Instances) Instance(ctx context.Context, i int, secrets *redact.Secrets) (Instance, hcl.Diagnostics) {
	inst, diags := in.evaluate(ctx, i, secrets)
	// A provider refuses unknown arguments itself. They come of a key that has
	// changed since the needs were worked out, as one from a file can.
	if in.Block.Provider == nil && !diags.HasErrors() && !inst.Args.IsWhollyKnown() {
		diags = diag.Errorf(&in.Block.Resource.Range, "Value not known", "The arguments of this block are still unknown with everything open.")
	}
	return inst, OfInstance(inst.Addr, diags)
}

func (in *Instances) evaluate(ctx context.Context, i int, secrets *redact.Secrets) (Instance, hcl.Diagnostics) {
	at := in.needed[i]
	shared, ok := in.shared[at.module]
	if !ok {
		shared.scope = in.frame.scopeIn(in.frame.modules.all[at.module])
	}
	inst := Instance{Addr: in.Addr(i), Args: shared.args, block: in.Block, scope: shared.scope}
	inst.scope.stop, inst.scope.secrets = ctx.Done(), secrets
	if in.Block.perInstance {
		inst.scope = inst.scope.with(in.expansions[at.module].names(at.index))
	}
	var diags hcl.Diagnostics
	if inst.Args == cty.NilVal {
		inst.Args, diags = in.decode(inst.scope)
	} else if secrets != in.frame.secrets { // which may be forgotten first
		AddSecrets(secrets, inst.Args, in.decoder.schema)
	}
	return inst, diags
}

func (in *Instances) decode(s scope) (cty.Value, hcl.Diagnostics) {
	r := in.Block.Resource
	if diags := s.check(r.Preconditions, "Resource precondition failed"); diags.HasErrors() {
		return cty.NilVal, diags
	}
	return s.decode(r.Arguments.Body, in.decoder)
}

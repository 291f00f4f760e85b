package run

import (
	"context"
	"errors"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/lang/eval"
	"github.com/tflease/tflease/internal/lang/funcs"
	"github.com/tflease/tflease/internal/lang/state"
	"github.com/tflease/tflease/internal/leaf/registry"
	"github.com/tflease/tflease/internal/leaf/schema"
)

// catalog answers the evaluator's questions about providers, and starts the
// processes that this takes.
type catalog struct {
	engine *Engine
	// onlyValidates says that nothing will be configured, so that one process
	// can serve all the configurations of a provider.
	onlyValidates bool

	first     memo[*eval.Provider, *process]
	idle      memo[registry.Source, *process]
	schemas   memo[*eval.Block, *schema.Schema]
	functions memo[registry.Source, map[string]function.Function]
}

// memo makes the value for each key once, however many ask at the same time.
type memo[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]func() (V, hcl.Diagnostics)
}

func (m *memo[K, V]) get(key K, build func() (V, hcl.Diagnostics)) (V, hcl.Diagnostics) {
	m.mu.Lock()
	if m.values == nil {
		m.values = map[K]func() (V, hcl.Diagnostics){}
	}
	if m.values[key] == nil {
		m.values[key] = sync.OnceValues(build)
	}
	value := m.values[key]
	m.mu.Unlock()
	return value()
}

// process gives the first process of a configuration.
func (c *catalog) process(ctx context.Context, n *eval.Provider) (*process, hcl.Diagnostics) {
	if c.onlyValidates {
		return c.unconfigured(ctx, n.Need)
	}
	return c.first.get(n, func() (*process, hcl.Diagnostics) { return c.engine.start(ctx, n.Need, n.Label) })
}

// unconfigured gives the one process of a provider that is never configured. It
// holds no lease, so that a function or an old state that crashes it loses none.
func (c *catalog) unconfigured(ctx context.Context, need eval.ProviderNeed) (*process, hcl.Diagnostics) {
	return c.idle.get(need.Source, func() (*process, hcl.Diagnostics) { return c.engine.start(ctx, need, need.Name) })
}

// ConfigSchema implements [eval.Providers].
func (c *catalog) ConfigSchema(ctx context.Context, n *eval.Provider) (*schema.Schema, hcl.Diagnostics) {
	p, diags := c.process(ctx, n)
	if diags.HasErrors() {
		return nil, diags
	}
	return p.provider.ConfigSchema(), diags
}

// BlockSchema implements [eval.Providers].
func (c *catalog) BlockSchema(ctx context.Context, b *eval.Block) (*schema.Schema, hcl.Diagnostics) {
	if b.Provider == nil {
		return state.RemoteSchema, nil
	}
	return c.schemas.get(b, func() (*schema.Schema, hcl.Diagnostics) {
		p, _ := c.process(ctx, b.Provider)
		if b.Ephemeral() {
			return p.provider.EphemeralResourceSchema(b.Resource.Addr.Type)
		}
		return p.provider.DataSourceSchema(b.Resource.Addr.Type)
	})
}

// Functions implements [eval.Providers].
func (c *catalog) Functions(ctx context.Context, need eval.ProviderNeed) (map[string]function.Function, hcl.Diagnostics) {
	return c.functions.get(need.Source, func() (map[string]function.Function, hcl.Diagnostics) {
		p, diags := c.unconfigured(ctx, need)
		if diags.HasErrors() {
			return nil, diags
		}
		table := map[string]function.Function{}
		for name, f := range p.provider.Functions(c.engine.lifetime) {
			table[name] = funcs.Guard(c.engine.notingSecrets(f))
		}
		return table, diags
	})
}

// notingSecrets records the secret arguments of a call that the provider did not
// answer, since the report of its crash may quote them.
func (e *Engine) notingSecrets(f function.Function) function.Function {
	// Whatever f does with marked and unknown values is left to it.
	passOn := func(p *function.Parameter) { p.AllowMarked, p.AllowUnknown, p.AllowDynamicType = true, true, true }
	params, rest := f.Params(), f.VarParam()
	for i := range params {
		passOn(&params[i])
	}
	if rest != nil {
		passOn(rest)
	}
	return function.New(&function.Spec{
		Params: params, VarParam: rest, Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			val, err := f.Call(args)
			if _, failed := errors.AsType[hcl.Diagnostics](err); failed {
				e.secrets.Add(cty.TupleVal(args), cty.NilVal)
			}
			return val, err
		},
	})
}

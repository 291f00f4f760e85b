package run

import (
	"context"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/lang/eval"
	"github.com/tflease/tflease/internal/lang/state"
)

// Validate makes the checks that Open makes before it opens anything, on what
// the request refers to and on every other ephemeral block. In a configuration
// with no managed resource or module it checks all the other blocks too. It
// starts providers but configures none, reads no state, and takes a variable
// that was given no value as unknown.
func (e *Engine) Validate(ctx context.Context) hcl.Diagnostics {
	t := e.newTask(ctx, Hooks{})
	t.checking, e.catalog.onlyValidates = true, true
	drafts, diags := e.graph.Validate(ctx)
	t.report(diags)
	t.validate(drafts)
	return t.diagnostics()
}

// check finds out what the request needs, and reports whether it may be opened.
func (t *task) check() bool {
	t.checking = true
	plan, drafts, diags := t.graph.Check(t.ctx)
	t.report(diags)
	t.validate(drafts)
	if t.failed.Load() || t.ctx.Err() != nil {
		return false
	}
	t.checking = false
	t.plan, t.values = plan, plan.NewValues()
	t.blocks, t.configurations = map[*eval.Block]*block{}, map[*eval.Provider]*configuration{}
	for _, n := range plan.Nodes {
		switch n := n.(type) {
		case *eval.Provider:
			first, _ := t.catalog.process(t.ctx, n) // the check has started it
			t.configurations[n] = &configuration{Provider: n, process: first, adapter: t.newAdapter(n)}
		case *eval.Block:
			t.blocks[n] = &block{Block: n, configuration: t.configurations[n.Provider]}
		}
	}
	return true
}

// validate has the providers look at the drafts. It asks no more about a block
// that one has refused, or whose provider's configuration was refused.
func (t *task) validate(drafts []eval.Draft) {
	var configurations, blocks []eval.Draft
	for _, d := range drafts {
		if _, ok := d.Of.(*eval.Provider); ok {
			configurations = append(configurations, d)
		} else {
			blocks = append(blocks, d)
		}
	}
	var refused sync.Map // of eval.Node
	isRefused := func(n eval.Node) bool {
		_, found := refused.Load(n)
		return found
	}
	for _, drafts := range [][]eval.Draft{configurations, blocks} {
		t.inParallel(len(drafts), func(i int) bool {
			d := drafts[i]
			if b, ok := d.Of.(*eval.Block); ok && (isRefused(b) || isRefused(b.Provider)) {
				return true
			}
			if !t.report(d.About(t.validateDraft(d))) {
				refused.Store(d.Of, true)
			}
			return true
		})
	}
}

func (t *task) validateDraft(d eval.Draft) hcl.Diagnostics {
	if n, ok := d.Of.(*eval.Provider); ok {
		p, _ := t.catalog.process(t.ctx, n) // there is a draft only if it has started
		return t.fromProvider(p.provider.ValidateConfig(t.ctx, d.Args, n.Block.Arguments.Body), n.Block.Range)
	}
	b := d.Of.(*eval.Block)
	r := b.Resource
	if b.Provider == nil {
		return t.fromProvider(state.ValidateRemote(d.Args), r.Range)
	}
	p, _ := t.catalog.process(t.ctx, b.Provider)
	validate := p.provider.ValidateDataSource
	if b.Ephemeral() {
		validate = p.provider.ValidateEphemeralResource
	}
	return t.fromProvider(validate(t.ctx, r.Addr.Type, d.Args, r.Arguments.Body), r.Range)
}

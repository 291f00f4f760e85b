package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/zclconf/go-cty/cty"
)

// A runner makes the graph of a configuration, and is what its nodes do.
type runner struct {
	host      *host
	providers map[string]*runningProvider
	resources map[resourceAddr]*resourceBlock
}

// A runningProvider is filled in by the node that starts it.
type runningProvider struct {
	block  *providerBlock
	plugin plugin
	client *client
}

func (r *runner) buildGraph(c *config) (*graph, diagnostics) {
	r.providers, r.resources = map[string]*runningProvider{}, map[resourceAddr]*resourceBlock{}
	g, needs := new(graph), map[*node][]string{}
	add := func(name string, body hcl.Body, run func(context.Context) diagnostics) *node {
		n := g.add(name, run)
		for _, ref := range references(body) {
			needs[n] = append(needs[n], ref.String())
		}
		return n
	}
	for _, b := range c.Providers {
		p := &runningProvider{block: b}
		r.providers[b.Name] = p
		add("provider."+b.Name, b.Body, func(ctx context.Context) diagnostics { return r.start(ctx, p) })
	}
	opens := make([]*node, len(c.Resources))
	for i, b := range c.Resources {
		r.resources[b.addr()] = b
		opens[i] = add(b.addr().String(), b.Body, func(ctx context.Context) diagnostics { return r.open(ctx, b) })
		needs[opens[i]] = append(needs[opens[i]], "provider."+b.Provider)
	}
	for _, b := range c.Jobs {
		add("job."+b.Name, b.Body, func(ctx context.Context) diagnostics { return r.work(ctx, b) })
	}
	if diags := connect(g, needs); diags.hasErrors() {
		return nil, diags
	}

	// A close node waits for all that use its resource, but for no other close
	// node: a tunnel and the login that was opened through it close side by side.
	users := make([][]*node, len(opens))
	for i, n := range opens {
		users[i] = append(g.after(n), n)
	}
	closes := map[string][]*node{}
	for i, b := range c.Resources {
		n := g.add(b.addr().String()+" (close)", func(ctx context.Context) diagnostics { return r.host.closeResource(ctx, b.addr()) })
		n.before, closes[b.Provider] = users[i], append(closes[b.Provider], n)
	}
	for i, b := range c.Providers {
		n := g.add("provider."+b.Name+" (close)", func(context.Context) diagnostics { return r.providers[b.Name].plugin.stop() })
		n.before = append(closes[b.Name], g.nodes[i])
	}
	return g, nil
}

// connect makes each node wait for those that it names.
func connect(g *graph, needs map[*node][]string) diagnostics {
	named := map[string]*node{}
	for _, n := range g.nodes {
		if named[n.name] != nil {
			return failure("Duplicate block", n.name+" is declared twice.")
		}
		named[n.name] = n
	}
	for _, n := range g.nodes {
		for _, name := range needs[n] {
			if named[name] == nil {
				return failure("Undeclared reference", fmt.Sprintf("%s needs %s.", n.name, name))
			}
			n.before = append(n.before, named[name])
		}
		if slices.Contains(g.after(n), n) {
			return failure("Cycle", n.name+" depends on itself.")
		}
	}
	return nil
}

func (r *runner) start(ctx context.Context, p *runningProvider) (diags diagnostics) {
	p.plugin, diags = r.host.start(ctx, p.block.Source)
	if diags.hasErrors() {
		return diags
	}
	p.client, diags = newClient(ctx, p.plugin.conn())
	if diags.hasErrors() {
		return diags
	}
	context.AfterFunc(ctx, p.client.interrupt)
	scope, diags := r.scope(p.block.Body)
	if diags.hasErrors() {
		return diags
	}
	return p.client.configure(ctx, p.block.Body, scope)
}

func (r *runner) open(ctx context.Context, b *resourceBlock) diagnostics {
	p := r.providers[b.Provider]
	// A lease also depends on those that its provider was configured with.
	dependsOn := append(references(b.Body), references(p.block.Body)...)
	scope, diags := r.scope(b.Body)
	for _, addr := range b.instances() {
		if diags.hasErrors() {
			break
		}
		scope.Variables["count"] = cty.ObjectVal(map[string]cty.Value{"index": cty.NumberIntVal(int64(addr.index))})
		answer, opening := p.client.open(ctx, b.Type, b.Body, scope)
		if answer != nil {
			// Even a result that we reject stands for a lease, which must be closed.
			diags = append(diags, r.host.register(ctx, p.plugin, addr, answer, b.Body, dependsOn)...)
		}
		for _, d := range opening {
			d.address = addr.String()
			diags = append(diags, d)
		}
	}
	return diags
}

func (r *runner) work(ctx context.Context, b *jobBlock) diagnostics {
	var job struct {
		Duration string    `hcl:"duration"`
		Uses     cty.Value `hcl:"uses"`
	}
	scope, diags := r.scope(b.Body)
	if diags.hasErrors() {
		return diags
	}
	if diags := gohcl.DecodeBody(b.Body, scope, &job); diags.HasErrors() {
		return fromHCL(diags)
	}
	duration, err := time.ParseDuration(job.Duration)
	if err != nil {
		return failure("Invalid duration", err.Error())
	}
	fmt.Printf("job.%s: running\n", b.Name)
	select {
	case <-time.After(duration):
	case <-ctx.Done():
		return nil
	}
	_, diags = r.scope(b.Body)
	return diags
}

// scope returns the present values of the resources that a body refers to.
func (r *runner) scope(body hcl.Body) (*hcl.EvalContext, diagnostics) {
	byType := map[string]map[string]cty.Value{}
	for _, ref := range references(body) {
		b := r.resources[ref]
		var values []cty.Value
		for _, addr := range b.instances() {
			value, live := r.host.value(addr)
			if !live {
				return nil, diagnostics{{summary: "Ephemeral resource has expired", address: addr.String()}}
			}
			values = append(values, value)
		}
		if byType[ref.typ] == nil {
			byType[ref.typ] = map[string]cty.Value{}
		}
		byType[ref.typ][ref.name] = cty.TupleVal(values)
		if b.Count == nil {
			byType[ref.typ][ref.name] = values[0]
		}
	}
	types := map[string]cty.Value{}
	for typ, resources := range byType {
		types[typ] = cty.ObjectVal(resources)
	}
	return &hcl.EvalContext{Variables: map[string]cty.Value{"ephemeral": cty.ObjectVal(types)}}, nil
}

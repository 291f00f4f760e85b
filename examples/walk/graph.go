package main

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

var schema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
	{Type: "ephemeral", LabelNames: []string{"type", "name"}},
	{Type: "job", LabelNames: []string{"name"}},
}}

// A node is a block. Its edges are the references in its attributes.
type node struct {
	*hcl.Block
	name  string // as a reference spells it
	state state
}

type state int

const (
	waiting state = iota
	visiting
	done
	failed
)

func (n *node) addr() addrs.AbsResourceInstance {
	res := addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: n.Labels[0], Name: n.Labels[1]}
	return res.Instance(addrs.NoKey).Absolute(addrs.RootModuleInstance)
}

type walker struct {
	nodes    []*node
	leases   *ephemeral.Resources
	progress *log.Logger
	diags    hcl.Diagnostics
}

// walk visits the jobs in order, and each lease when a job first needs it.
func walk(ctx context.Context, body hcl.Body, leases *ephemeral.Resources, progress *log.Logger) hcl.Diagnostics {
	content, diags := body.Content(schema)
	w := &walker{leases: leases, progress: progress, diags: diags}
	for _, block := range content.Blocks {
		w.nodes = append(w.nodes, &node{Block: block, name: block.Type + "." + strings.Join(block.Labels, ".")})
	}
	for _, n := range w.nodes {
		if n.Type == "job" && ctx.Err() == nil {
			w.visit(ctx, n)
		}
	}
	return w.diags
}

// visit runs n once, after all that it refers to, and reports whether it succeeded.
func (w *walker) visit(ctx context.Context, n *node) bool {
	switch n.state {
	case visiting:
		return w.fail(n.DefRange, "Cycle", n.name+" depends on itself.")
	case waiting:
		n.state = visiting
		if w.execute(ctx, n) {
			n.state = done
		} else {
			n.state = failed
		}
	}
	return n.state == done
}

// A reference is an edge of the graph, and where it is written.
type reference struct {
	to *node
	at hcl.Range
}

func (w *walker) execute(ctx context.Context, n *node) bool {
	refs, ok := w.references(n)
	for _, ref := range refs {
		ok = ok && w.visit(ctx, ref.to)
	}
	if !ok {
		return false
	}

	// Values are read now, not kept from when they were opened: a lease may
	// have been lost since.
	var dependsOn []addrs.ConfigResource
	values := tree{}
	for _, ref := range refs {
		val := cty.StringVal(ref.to.name)
		if ref.to.Type == "ephemeral" {
			var live bool
			val, live = w.leases.InstanceValue(ref.to.addr())
			if !live {
				return w.fail(ref.at, "Lease is no longer live", fmt.Sprintf("%s cannot use %s.", n.name, ref.to.name))
			}
			dependsOn = append(dependsOn, ref.to.addr().ConfigResource())
		}
		values.set(strings.Split(ref.to.name, "."), val)
	}
	scope := &hcl.EvalContext{Variables: values.attributes()}

	if n.Type == "job" {
		w.progress.Printf("%s: running", n.name)
		return w.note(runJob(ctx, n.Body, scope))
	}
	reg, diags := open(n.Labels[0], n.Body, scope)
	if !w.note(diags) {
		return false
	}
	w.progress.Printf("%s: opened", n.name)
	reg.ConfigBody, reg.DependsOn = n.Body, dependsOn
	// From here the tracker owns the lease, even if it refuses it.
	return w.note(w.leases.RegisterInstance(ctx, n.addr(), reg))
}

func (w *walker) references(n *node) (refs []reference, ok bool) {
	attrs, diags := n.Body.JustAttributes()
	for _, attr := range attrs {
		for _, traversal := range attr.Expr.Variables() {
			to := w.find(traversal)
			if to == nil {
				return nil, w.fail(traversal.SourceRange(), "Unknown reference", "No block has this name.")
			}
			refs = append(refs, reference{to, traversal.SourceRange()})
		}
	}
	return refs, w.note(diags)
}

// find returns the node whose name begins the traversal.
func (w *walker) find(traversal hcl.Traversal) *node {
	name := traversal.RootName()
	for _, step := range traversal[1:] {
		attr, _ := step.(hcl.TraverseAttr)
		name += "." + attr.Name
		for _, n := range w.nodes {
			if n.name == name {
				return n
			}
		}
	}
	return nil
}

func (w *walker) note(diags hcl.Diagnostics) (ok bool) {
	w.diags = w.diags.Extend(diags)
	return !diags.HasErrors()
}

func (w *walker) fail(at hcl.Range, summary, detail string) (ok bool) {
	return w.note(hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary, Detail: detail, Subject: &at}})
}

// A tree builds the nested objects that dotted names need.
type tree struct {
	value    cty.Value
	branches map[string]*tree
}

func (t *tree) set(path []string, val cty.Value) {
	for _, name := range path {
		if t.branches == nil {
			t.branches = map[string]*tree{}
		}
		if t.branches[name] == nil {
			t.branches[name] = &tree{}
		}
		t = t.branches[name]
	}
	t.value = val
}

func (t *tree) attributes() map[string]cty.Value {
	attrs := map[string]cty.Value{}
	for name, branch := range t.branches {
		attrs[name] = branch.value
		if branch.branches != nil {
			attrs[name] = cty.ObjectVal(branch.attributes())
		}
	}
	return attrs
}

package eval

import (
	"cmp"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// target is a block or a module that the command line names.
type target struct {
	module *config.Tree
	block  *Block   // nil if it names the module
	blocks []*Block // that it stands for
	at     hcl.Range
	// keys has one for each module on the way and one for the block, with
	// addrs.NoKey where none was written.
	keys  keyPath
	keyAt *hcl.Range // of the first that was written
}

// parseTarget reads [module.NAME[KEY].]...[ephemeral.TYPE.NAME[KEY]], or the same
// for a data block. It puts nothing in the graph.
func (g *Graph) parseTarget(label, text string) (target, hcl.Diagnostics) {
	expr, diags := g.parseArgument(label, text)
	if diags.HasErrors() {
		return target{}, diags
	}
	t := target{module: g.root, at: expr.Range()}
	malformed := diag.Errorf(&t.at, "Invalid target", "A target is the address of a block: ephemeral.TYPE.NAME, or module.NAME.ephemeral.TYPE.NAME.")
	steps, diags := hcl.AbsTraversalForExpr(expr)
	if diags.HasErrors() {
		return target{}, malformed
	}
	for len(steps) > 0 {
		ref, complete := parseReference(steps)
		_, global := g.globals.Variables[ref.names[0]]
		declared := complete && g.declares(t.module, ref.address)
		switch {
		case t.block != nil || ref.names[0] == "" || !complete && forms[ref.names[0]].pattern != "":
			return target{}, malformed
		case !declared && !global:
			return target{}, g.undeclared(t.module, ref)
		case ref.kind == moduleKind:
			t.module = t.module.Children[ref.name]
			if t.module.Faults.HasErrors() {
				return target{}, t.module.Faults
			}
		case ref.kind == resourceKind && ref.resource.Mode != addrs.ManagedResourceMode:
			t.block = g.block(t.module, ref.resource)
		default:
			return target{}, diag.Errorf(&t.at, "Invalid target", "Only an ephemeral or a data block, or a module, can be a target.")
		}
		steps = t.takeKey(ref.rest)
	}
	return t, nil
}

// takeKey adds the key that steps start with, or none, and returns the others.
func (t *target) takeKey(steps hcl.Traversal) hcl.Traversal {
	key := addrs.NoKey
	if len(steps) > 0 && config.StepName(steps[0]) == "" {
		switch written := steps[0].(hcl.TraverseIndex).Key; written.Type() {
		case cty.String:
			key = addrs.StringKey(written.AsString())
		case cty.Number:
			key = instanceKey(written, config.Repetition{})
		default:
			key = absentKey
		}
		if t.keyAt == nil {
			t.keyAt = steps[0].SourceRange().Ptr()
		}
		steps = steps[1:]
	}
	t.keys = append(t.keys, key)
	return steps
}

// first gives the number of the first of a block's instances that t names.
func (t *target) first(in *Instances) (number int, ok bool) {
	var named selection
	named.add(t.keys)
	for i := range in.Len() {
		if in.isIn(&named, i) {
			return i, true
		}
	}
	return 0, false
}

// isIn reports whether s selects instance i.
func (in *Instances) isIn(s *selection, i int) bool {
	at := in.needed[i]
	return s.hasIn(in.frame.modules.all[at.module], in.expansions[at.module].key(at.index))
}

func (g *Graph) addTarget(label, text string) hcl.Diagnostics {
	t, diags := g.parseTarget(label, text)
	if diags.HasErrors() {
		return diags
	}
	t.blocks = []*Block{t.block}
	if t.block == nil {
		t.blocks = g.ephemeralBlocks(t.module)
	}
	if len(t.blocks) == 0 && g.errors == 0 {
		return diag.Errorf(&t.at, "Invalid target", "%s has no ephemeral block.", t.module.Path)
	}
	for _, block := range t.blocks {
		g.addRoot(block, t.keys...)
	}
	g.targets = append(g.targets, t)
	return nil
}

// checkTargets reports each target whose keys are known to name no instance.
func (g *Graph) checkTargets(instancesOf func(*Block) *Instances) (diags hcl.Diagnostics) {
	for _, t := range g.targets {
		mayMatch := func(b *Block) bool {
			in := instancesOf(b)
			_, found := t.first(in)
			return found || in.partial()
		}
		if t.keyAt != nil && !slices.ContainsFunc(t.blocks, mayMatch) {
			diags = append(diags, diag.Errorf(&t.at, "No such instance", "No block has an instance at this address.")...)
		}
	}
	return diags
}

// Targeted numbers those of b's instances that a target names.
func (g *Graph) Targeted(b *Block, in *Instances) (numbers []int) {
	var named *selection
	for _, t := range g.targets {
		if slices.Contains(t.blocks, b) {
			named = cmp.Or(named, &selection{})
			named.add(t.keys)
		}
	}
	if named == nil {
		return nil
	}
	for i := range in.Len() {
		if in.isIn(named, i) {
			numbers = append(numbers, i)
		}
	}
	return numbers
}

// findBlock gives the ephemeral block at an address from the command line,
// without making it needed.
func (g *Graph) findBlock(label, text string) (*Block, hcl.Diagnostics) {
	switch t, diags := g.parseTarget(label, text); {
	case diags.HasErrors():
		return nil, diags
	case t.block == nil || !t.block.Ephemeral():
		return nil, diag.Errorf(&t.at, "Invalid address", "This must be the address of an ephemeral block.")
	case t.keyAt != nil:
		return nil, diag.Errorf(t.keyAt, "Invalid address", "This applies to every instance of %s, so leave out the key.", t.block.name)
	default:
		return t.block, nil
	}
}

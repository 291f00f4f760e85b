package engine

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// target is a block or a module that the command line names.
type target struct {
	module *config.Tree
	block  *resourceNode // nil if it names the module
	at     hcl.Range
	// keys has one for each module on the way and one for the block, with
	// addrs.NoKey where none was written.
	keys  []addrs.InstanceKey
	keyAt *hcl.Range // of the first that was written
}

// parseTarget reads [module.NAME[KEY].]...[ephemeral.TYPE.NAME[KEY]], or the same
// for a data block. It puts nothing in the graph.
func (e *Engine) parseTarget(label, text string) (target, hcl.Diagnostics) {
	expr, diags := e.parseArgument(label, text)
	if diags.HasErrors() {
		return target{}, diags
	}
	t := target{module: e.cfg, at: expr.Range()}
	malformed := diag.Errorf(&t.at, "Invalid target", "A target is the address of a block: ephemeral.TYPE.NAME, or module.NAME.ephemeral.TYPE.NAME.")
	steps, diags := hcl.AbsTraversalForExpr(expr)
	if diags.HasErrors() {
		return target{}, malformed
	}
	for len(steps) > 0 {
		ref, complete := parseReference(steps)
		_, global := e.globals.Variables[ref.names[0]]
		declared := complete && e.graph.declares(t.module, ref.address)
		switch {
		case t.block != nil || ref.names[0] == "" || !complete && forms[ref.names[0]].pattern != "":
			return target{}, malformed
		case !declared && !global:
			return target{}, e.graph.undeclared(&vertex{module: t.module}, ref)
		case ref.kind == moduleKind:
			if t.module = t.module.Children[ref.name]; t.module.Faults.HasErrors() {
				return target{}, t.module.Faults
			}
		case ref.kind == resourceKind && ref.resource.Mode != addrs.ManagedResourceMode:
			t.block = e.graph.block(t.module, ref.resource)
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
	if len(steps) > 0 && stepName(steps[0]) == "" {
		switch written := steps[0].(hcl.TraverseIndex).Key; written.Type() {
		case cty.String:
			key = addrs.StringKey(written.AsString())
		case cty.Number:
			number, _ := written.AsBigFloat().Int64()
			key = addrs.IntKey(number)
		}
		if t.keyAt == nil {
			t.keyAt = steps[0].SourceRange().Ptr()
		}
		steps = steps[1:]
	}
	t.keys = append(t.keys, key)
	return steps
}

// matches reports whether an instance of t's block has the keys that were written.
func (t *target) matches(addr addrs.AbsResourceInstance) bool {
	var keys []addrs.InstanceKey
	for _, key := range addr.Module.Steps() {
		keys = append(keys, key)
	}
	for i, key := range append(keys, addr.Resource.Key) {
		if t.keys[i] != addrs.NoKey && t.keys[i] != key {
			return false
		}
	}
	return true
}

func (e *Engine) addTarget(label, text string) hcl.Diagnostics {
	t, diags := e.parseTarget(label, text)
	if diags.HasErrors() {
		return diags
	}
	name, blocks := t.module.Path.String(), []*resourceNode{t.block}
	if t.block != nil {
		name = t.block.name
	} else if blocks = e.graph.ephemeralBlocks(t.module); len(blocks) == 0 && e.graph.errors == 0 {
		return diag.Errorf(&t.at, "Invalid target", "%s has no ephemeral block.", name)
	}
	for _, block := range blocks {
		e.addRoot(block)
	}
	if t.keyAt != nil {
		return diag.Warningf(t.keyAt, "Instance key ignored", "tflease opens %s with all of its instances.", name)
	}
	return nil
}

// findBlock gives the ephemeral block at an address from the command line,
// without making it needed.
func (e *Engine) findBlock(label, text string) (*resourceNode, hcl.Diagnostics) {
	switch t, diags := e.parseTarget(label, text); {
	case diags.HasErrors():
		return nil, diags
	case t.block == nil || !t.block.leases():
		return nil, diag.Errorf(&t.at, "Invalid address", "This must be the address of an ephemeral block.")
	case t.keyAt != nil:
		return nil, diag.Errorf(t.keyAt, "Invalid address", "This applies to every instance of %s, so leave out the key.", t.block.name)
	default:
		return t.block, nil
	}
}

// Package locate finds where in a block's source an attribute path leads.
package locate

import (
	"math/big"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// In returns the range of what path names in body. Where the source stops
// short of the path, it returns the last thing on the way, at least the block.
// It returns nil without a body.
func In(body hcl.Body, path cty.Path) (found *hcl.Range) {
	if body == nil {
		return nil
	}
	// A nil pointer in the interface, or a key that is null or unknown, must
	// not cost the caller the diagnostic that it is trying to report.
	defer func() { _ = recover() }()
	for {
		found = body.MissingItemRange().Ptr()
		if len(path) == 0 {
			return found
		}
		name, ok := stepName(path[0])
		if !ok {
			return found
		}
		content, _, _ := body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: name}}})
		if attr := content.Attributes[name]; attr != nil {
			found = attr.Expr.Range().Ptr()
			return inExpr(attr.Expr, path[1:]).Ptr()
		}
		body, path = nestedBlock(body, name, path[1:])
		if body == nil {
			return found
		}
	}
}

// nestedBlock returns the block of the given type that path selects, and the rest of the path.
func nestedBlock(body hcl.Body, blockType string, path cty.Path) (hcl.Body, cty.Path) {
	header := hcl.BlockHeaderSchema{Type: blockType}
	var label string
	var position int
	if len(path) > 0 {
		if _, indexed := path[0].(cty.IndexStep); indexed {
			var labelled bool
			label, labelled = stepName(path[0])
			if labelled {
				header.LabelNames = []string{"key"}
			} else {
				position = stepIndex(path[0])
			}
			path = path[1:]
		}
	}
	content, _, _ := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{header}})
	for i, block := range content.Blocks {
		if len(block.Labels) == 0 && i == position || len(block.Labels) == 1 && block.Labels[0] == label {
			return block.Body, path
		}
	}
	return nil, nil
}

func inExpr(expr hcl.Expression, path cty.Path) hcl.Range {
	for _, step := range path {
		next := element(expr, step)
		if next == nil {
			break
		}
		expr = next
	}
	return expr.Range()
}

// element returns the part of a literal list or object that step selects, or nil.
func element(expr hcl.Expression, step cty.PathStep) hcl.Expression {
	if name, ok := stepName(step); ok {
		pairs, _ := hcl.ExprMap(expr)
		for _, pair := range pairs {
			if key, diags := pair.Key.Value(nil); !diags.HasErrors() && key.RawEquals(cty.StringVal(name)) {
				return pair.Value
			}
		}
		return nil
	}
	items, _ := hcl.ExprList(expr)
	if i := stepIndex(step); i >= 0 && i < len(items) {
		return items[i]
	}
	return nil
}

func stepName(step cty.PathStep) (string, bool) {
	switch step := step.(type) {
	case cty.GetAttrStep:
		return step.Name, true
	case cty.IndexStep:
		if key, _ := step.Key.Unmark(); key.Type() == cty.String {
			return key.AsString(), true
		}
	}
	return "", false
}

// stepIndex returns the position that step selects, or -1.
func stepIndex(step cty.PathStep) int {
	if step, ok := step.(cty.IndexStep); ok {
		if key, _ := step.Key.Unmark(); key.Type() == cty.Number {
			if i, accuracy := key.AsBigFloat().Int64(); accuracy == big.Exact {
				return int(i)
			}
		}
	}
	return -1
}

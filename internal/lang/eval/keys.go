package eval

import (
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/values"
)

// keyExpr is an expression that chooses an instance, as k does in a[k].
type keyExpr struct {
	expr hclsyntax.Expression
	of   config.Repetition // of what it indexes
	// loops are the for expressions around it whose variables it needs, from the
	// outside in. It has a value for each of their turns.
	loops       []loop
	perInstance bool // it uses count or each
}

type loop struct {
	*hclsyntax.ForExpr
	filter hclsyntax.Expression // the condition, unless the key is a part of that
}

// newChooser gives the chooser for an index into instances that repeat by r.
// around are the for expressions that enclose it, from the outside in.
func newChooser(index *hclsyntax.IndexExpr, r config.Repetition, around []*hclsyntax.ForExpr, iterators []string) chooser {
	k := &keyExpr{expr: index.Key, of: r}
	free := map[string]bool{} // the names that no loop so far declares
	uses := func(expr hclsyntax.Expression) {
		for _, t := range expr.Variables() {
			free[t.RootName()] = true
		}
	}
	uses(k.expr)
	for _, outer := range slices.Backward(around) {
		if outer.CollExpr.Range().Overlaps(index.Range()) || !free[outer.KeyVar] && !free[outer.ValVar] {
			continue
		}
		l := loop{ForExpr: outer}
		if outer.CondExpr != nil && !outer.CondExpr.Range().Overlaps(index.Range()) {
			l.filter = outer.CondExpr
			uses(l.filter)
		}
		delete(free, outer.KeyVar)
		delete(free, outer.ValVar)
		uses(outer.CollExpr)
		k.loops = slices.Insert(k.loops, 0, l)
	}
	if slices.ContainsFunc(iterators, func(name string) bool { return free[name] }) {
		return chooser{} // a dynamic block's iterator has a value only as the block is decoded
	}
	k.perInstance = free["count"] || free["each"]
	return chooser{computed: k}
}

// parts lists the expressions that evaluate has to evaluate.
func (k *keyExpr) parts() []config.Expression {
	parts := []config.Expression{{Expression: k.expr}}
	for _, l := range k.loops {
		parts = append(parts, config.Expression{Expression: l.CollExpr})
		if l.filter != nil {
			parts = append(parts, config.Expression{Expression: l.filter})
		}
	}
	return parts
}

// evaluate gives the keys that k has in a scope. An error gives anyKey, and is
// left for the check to report.
func (k *keyExpr) evaluate(s scope) []addrs.InstanceKey {
	var keys []addrs.InstanceKey
	turns := 0
	var enter func(s scope, loops []loop) (known bool)
	enter = func(s scope, loops []loop) bool {
		if len(loops) == 0 {
			val, diags := s.eval(k.expr)
			keys = append(keys, instanceKey(val, k.of))
			return !diags.HasErrors()
		}
		l := loops[0]
		collection, diags := s.eval(l.CollExpr)
		collection, _ = collection.Unmark()
		if diags.HasErrors() || !collection.IsKnown() || collection.IsNull() || !collection.CanIterateElements() {
			return false
		}
		for key, element := range collection.Elements() {
			turns++
			turn := s.with(map[string]cty.Value{l.KeyVar: key, l.ValVar: element})
			if turns > maxInstances || !l.skips(turn) && !enter(turn, loops[1:]) {
				return false
			}
		}
		return true
	}
	if !enter(s, k.loops) {
		return []addrs.InstanceKey{anyKey}
	}
	return keys
}

// skips reports whether the loop's condition is known to be false.
func (l loop) skips(turn scope) bool {
	if l.filter == nil {
		return false
	}
	holds, _, diags := turn.evalAs(l.filter, cty.Bool, "condition")
	return !diags.HasErrors() && holds.IsKnown() && holds.False()
}

// instanceKey converts an index as HCL does for instances that repeat by r.
func instanceKey(index cty.Value, r config.Repetition) addrs.InstanceKey {
	index, _ = index.Unmark()
	if !index.IsKnown() {
		return anyKey
	}
	if index.IsNull() || values.CheckSize(index) != nil {
		return absentKey
	}
	if r.ForEach != nil {
		name, err := convert.Convert(index, cty.String)
		if err != nil {
			return absentKey
		}
		return addrs.StringKey(name.AsString())
	}
	number, err := convert.Convert(index, cty.Number)
	if err != nil || !number.AsBigFloat().IsInt() {
		return absentKey
	}
	i, _ := number.AsBigFloat().Int64()
	return addrs.IntKey(min(i, maxInstances))
}

package engine

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
)

// maxInstances bounds the instances of all the blocks of a run together.
const maxInstances = 100_000

// expansion says which instances a block has.
type expansion struct {
	block  *config.Resource
	known  bool
	count  int
	keys   []string // under for_each
	values []cty.Value
}

func (s scope) expand(r *config.Resource) (expansion, hcl.Diagnostics) {
	x := expansion{block: r, known: true, count: 1}
	var diags hcl.Diagnostics
	switch {
	case r.Count != nil:
		diags = x.byCount(s)
	case r.ForEach != nil:
		diags = x.byForEach(s)
	case r.Enabled != nil:
		var enabled cty.Value
		if enabled, _, diags = s.evalAs(r.Enabled, cty.Bool, "enabled argument"); diags.HasErrors() {
			break
		}
		if x.known = enabled.IsKnown(); x.known && enabled.False() {
			x.count = 0
		}
	}
	return x, diags
}

func (x *expansion) byCount(s scope) hcl.Diagnostics {
	at := x.block.Count.Range()
	val, marks, diags := s.evalAs(x.block.Count, cty.Number, "count argument")
	if diags.HasErrors() {
		return diags
	}
	if _, ephemeral := marks[provider.Ephemeral]; ephemeral {
		return diag.Errorf(&at, "Invalid count argument", "The count cannot come from an ephemeral value, because the number of instances is shown.")
	}
	if x.known = val.IsKnown(); !x.known {
		return diags
	}
	number := val.AsBigFloat()
	count, _ := number.Int64() // the largest there is, if it is larger
	switch {
	case count > maxInstances:
		return tooManyInstances(at)
	case number.Sign() < 0 || !number.IsInt():
		return diag.Errorf(&at, "Invalid count argument", "The count must be a whole number, and not negative.")
	}
	x.count = int(count)
	return diags
}

func tooManyInstances(at hcl.Range) hcl.Diagnostics {
	return diag.Errorf(&at, "Too many instances", "The blocks of a run may have at most %d instances in all.", maxInstances)
}

func (x *expansion) byForEach(s scope) hcl.Diagnostics {
	val, diags := s.eval(x.block.ForEach)
	invalid := func(detail string) hcl.Diagnostics {
		return diag.Errorf(x.block.ForEach.Range().Ptr(), "Invalid for_each argument", "%s", detail)
	}
	if diags.HasErrors() {
		return diags
	}
	ty := val.Type()
	switch {
	case val.IsMarked(): // a set takes on the marks of its elements
		return invalid("The keys of for_each cannot come from an ephemeral or sensitive value, because they are shown in the addresses of instances.")
	case val.IsNull():
		return invalid("for_each must be a map or a set of strings, and this is null.")
	case ty.IsListType() || ty.IsTupleType():
		return invalid("for_each must be a map or a set of strings, and this is a list. toset makes a set of one.")
	case ty.IsPrimitiveType():
		return invalid("for_each must be a map or a set of strings, and this is a " + ty.FriendlyName() + ".")
	case !val.IsKnown() || ty.IsSetType() && !val.IsWhollyKnown():
		x.known = false
		return diags
	}
	for key, element := range val.Elements() {
		if key.IsNull() || key.Type() != cty.String {
			return invalid("A set in for_each must hold only strings, none of them null.")
		}
		x.keys, x.values = append(x.keys, key.AsString()), append(x.values, element)
	}
	x.count = len(x.keys)
	return diags
}

// instance gives the key of the i-th instance, and the names that it adds to
// the scope.
func (x *expansion) instance(i int) (addrs.InstanceKey, map[string]cty.Value) {
	switch {
	case x.block.Count != nil:
		return addrs.IntKey(i), countNames(cty.NumberIntVal(int64(i)))
	case x.block.ForEach != nil:
		return addrs.StringKey(x.keys[i]), eachNames(cty.StringVal(x.keys[i]), x.values[i])
	}
	return addrs.NoKey, nil
}

// anyInstance gives the names of an instance that may never exist.
func (x *expansion) anyInstance() map[string]cty.Value {
	if x.block.ForEach != nil {
		return eachNames(cty.UnknownVal(cty.String), cty.DynamicVal)
	}
	return countNames(cty.UnknownVal(cty.Number))
}

func countNames(index cty.Value) map[string]cty.Value {
	return map[string]cty.Value{"count": cty.ObjectVal(map[string]cty.Value{"index": index})}
}

func eachNames(key, value cty.Value) map[string]cty.Value {
	return map[string]cty.Value{"each": cty.ObjectVal(map[string]cty.Value{"key": key, "value": value})}
}

// gather makes the block's value of its instances' values.
func (x *expansion) gather(instances []cty.Value) cty.Value {
	switch {
	case x.block.Count != nil:
		return cty.TupleVal(instances)
	case x.block.ForEach != nil:
		byKey := make(map[string]cty.Value, len(instances))
		for i, key := range x.keys {
			byKey[key] = instances[i]
		}
		return cty.ObjectVal(byKey)
	case len(instances) == 0:
		return cty.NullVal(cty.DynamicPseudoType)
	}
	return instances[0]
}

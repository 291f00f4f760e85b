package engine

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
)

// maxInstances bounds the instances of all the blocks and modules of a run together.
const maxInstances = 100_000

// expansion says which instances a block or a module call has, in one instance
// of its module.
type expansion struct {
	config.Repetition
	known  bool
	count  int      // zero unless known
	keys   []string // under for_each
	values []cty.Value
}

// expandAll expands the block at a place in each instance of v's module, and
// counts the instances towards the run's limit.
func (w *walk) expandAll(v *vertex, r config.Repetition, at hcl.Range) ([]expansion, bool) {
	modules := w.modulesOf(v).all
	expansions := make([]expansion, len(modules))
	alike := repetitionExpr(r) == nil || w.uniform(v)
	for i, m := range modules {
		if alike && i > 0 {
			expansions[i] = expansions[0]
		} else {
			var diags hcl.Diagnostics
			if expansions[i], diags = w.scopeIn(v, m).expand(r); !w.report(inModule(m, diags)) {
				return nil, false
			}
		}
		if !expansions[i].known && w.pass.opens() {
			return nil, w.report(diag.Errorf(&at, "Value not known", "The instances of this block are still unknown with everything open."))
		}
		count := int64(expansions[i].count)
		if total := w.instances.Add(count); total > maxInstances {
			w.failed.Store(true)
			if total-count <= maxInstances { // only the block that crosses the limit says so
				w.report(tooManyInstances(at))
			}
			return nil, false
		}
	}
	return expansions, true
}

func (s scope) expand(r config.Repetition) (expansion, hcl.Diagnostics) {
	x := expansion{Repetition: r}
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
		if x.known = enabled.IsKnown(); x.known && enabled.True() {
			x.count = 1
		}
	default:
		x.known, x.count = true, 1
	}
	return x, diags
}

func (x *expansion) byCount(s scope) hcl.Diagnostics {
	at := x.Count.Range()
	val, marked, diags := s.evalAs(x.Count, cty.Number, "count argument")
	if diags.HasErrors() {
		return diags
	}
	if _, ephemeral := marked[provider.Ephemeral]; ephemeral {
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
	return diag.Errorf(&at, "Too many instances", "The blocks and modules of a run may have at most %d instances in all.", maxInstances)
}

func (x *expansion) byForEach(s scope) hcl.Diagnostics {
	val, diags := s.eval(x.ForEach)
	invalid := func(detail string) hcl.Diagnostics {
		return diag.Errorf(x.ForEach.Range().Ptr(), "Invalid for_each argument", "%s", detail)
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
		return diags
	}
	for key, element := range val.Elements() {
		if key.IsNull() || key.Type() != cty.String {
			return invalid("A set in for_each must hold only strings, none of them null.")
		}
		x.keys, x.values = append(x.keys, key.AsString()), append(x.values, element)
	}
	x.known, x.count = true, len(x.keys)
	return diags
}

func instancesChanged(name string, at hcl.Range) hcl.Diagnostics {
	return diag.Errorf(&at, "Instances have changed",
		"With the values of the new leases, %s would have other instances. A replacement cannot add or remove any.", name)
}

// key gives the key of the i-th instance.
func (x *expansion) key(i int) addrs.InstanceKey {
	switch {
	case x.Count != nil:
		return addrs.IntKey(i)
	case x.ForEach != nil:
		return addrs.StringKey(x.keys[i])
	}
	return addrs.NoKey
}

// names gives what the i-th instance adds to the scope.
func (x *expansion) names(i int) map[string]cty.Value {
	switch {
	case x.Count != nil:
		return countNames(cty.NumberIntVal(int64(i)))
	case x.ForEach != nil:
		return eachNames(cty.StringVal(x.keys[i]), x.values[i])
	}
	return nil
}

// anyInstance gives the names of an instance that may never exist.
func anyInstance(r config.Repetition) map[string]cty.Value {
	if r.ForEach != nil {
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
	case !x.known:
		return cty.DynamicVal
	case x.Count != nil:
		return cty.TupleVal(instances)
	case x.ForEach != nil:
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

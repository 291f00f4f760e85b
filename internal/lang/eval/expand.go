package eval

import (
	"iter"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/marks"
)

// maxInstances bounds the instances of all the blocks and modules of a run together.
const maxInstances = 100_000

// expansion says which instances a block or a module call has, in one instance
// of its module.
type expansion struct {
	config.Repetition
	known  bool
	count  int      // zero unless known, but for a stand-in
	keys   []string // under for_each, in order
	values []cty.Value
}

// repeatedNames gives the name, count or each, that a repetition declares.
func repeatedNames(r config.Repetition) []string {
	switch {
	case r.Count != nil:
		return []string{"count"}
	case r.ForEach != nil:
		return []string{"each"}
	}
	return nil
}

// repetitionExprs gives the one expression of r, or none if r always has one instance.
func repetitionExprs(r config.Repetition) []config.Expression {
	for _, expr := range []hcl.Expression{r.Count, r.ForEach, r.Enabled} {
		if expr != nil {
			return []config.Expression{{Expression: expr}}
		}
	}
	return nil
}

func repeats(r config.Repetition) bool { return hasKeys(r) || r.Enabled != nil }

func hasKeys(r config.Repetition) bool { return r.Count != nil || r.ForEach != nil }

// expandAll expands the block at a place in each instance of its module, and
// counts the instances towards the run's limit. Where the block is not needed,
// its instances are left unknown. The result is nil after an error.
func (f *frame) expandAll(r config.Repetition, at hcl.Range) []expansion {
	f.instances -= f.instancesOf[f.v] // those of an earlier evaluation
	f.instancesOf[f.v] = 0
	expansions := make([]expansion, len(f.modules.all))
	alike := !repeats(r) || f.uniform()
	var x *expansion
	for _, m := range f.modules.all {
		if !f.need.has(m.keys) {
			continue
		}
		if x == nil || !alike {
			x = f.expandIn(m, r, at)
		}
		if x == nil || !f.count(x.count, at) {
			if f.mode != surveying {
				return nil
			}
			x = standIn(r)
		}
		expansions[m.index] = *x
	}
	return expansions
}

// expandIn gives nil after an error, and for unknown instances where those will not do.
func (f *frame) expandIn(m moduleInstance, r config.Repetition, at hcl.Range) *expansion {
	if !repeats(r) {
		return &expansion{known: true, count: 1}
	}
	x, diags := f.scopeIn(m).expand(r)
	switch {
	case !f.report(inModule(m, diags)), !x.known && f.mode == surveying:
		return nil
	case !x.known && f.mode == evaluating:
		f.report(diag.Errorf(&at, "Value not known", "The instances of this block are still unknown with everything open."))
		return nil
	}
	return &x
}

// count adds instances of the node, and reports whether they are within the limit.
func (f *frame) count(instances int, at hcl.Range) bool {
	before := f.instances
	f.instances += instances
	f.instancesOf[f.v] += instances
	if f.instances > maxInstances && before <= maxInstances { // only the block that crosses the limit says so
		f.report(tooManyInstances(at))
	}
	return f.instances <= maxInstances
}

// standIn has one instance, whose key is unknown. A survey takes it in place of
// instances that it cannot know, to see what any of them would need.
func standIn(r config.Repetition) *expansion { return &expansion{Repetition: r, count: 1} }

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
		enabled, _, diags = s.evalAs(r.Enabled, cty.Bool, "enabled argument")
		x.known = !diags.HasErrors() && enabled.IsKnown()
		if x.known && enabled.True() {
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
	if _, ephemeral := marked[marks.Ephemeral]; ephemeral {
		return diag.Errorf(&at, "Invalid count argument", "The count cannot come from an ephemeral value, because the number of instances is shown.")
	}
	if !val.IsKnown() {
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
	x.known, x.count = true, int(count)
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
	secret := val.HasMark(marks.Sensitive) || val.HasMark(marks.Ephemeral) || val.HasMark(marks.Copied) // a set takes on the marks of its elements
	val, others := val.Unmark()
	ty := val.Type()
	switch {
	case secret:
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
		x.keys, x.values = append(x.keys, key.AsString()), append(x.values, element.WithMarks(others))
	}
	x.known, x.count = true, len(x.keys)
	return diags
}

// key gives the key of the i-th instance.
func (x *expansion) key(i int) addrs.InstanceKey {
	switch {
	case !x.known:
		return anyKey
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
	case !x.known:
		return anyInstance(x.Repetition)
	case x.Count != nil:
		return countNames(cty.NumberIntVal(int64(i)))
	case x.ForEach != nil:
		return eachNames(cty.StringVal(x.keys[i]), x.values[i])
	}
	return nil
}

// matching yields the number and the key of each instance that key selects. A
// stand-in may have any key, and takes the one that is asked for.
func (x *expansion) matching(key addrs.InstanceKey) iter.Seq2[int, addrs.InstanceKey] {
	return func(yield func(int, addrs.InstanceKey) bool) {
		number, byNumber := key.(addrs.IntKey)
		name, byName := key.(addrs.StringKey)
		switch {
		case key == absentKey || x.count == 0:
		case !x.known:
			yield(0, key)
		case key == anyKey:
			for i := range x.count {
				if !yield(i, x.key(i)) {
					return
				}
			}
		case byNumber && x.Count != nil && number >= 0 && int(number) < x.count:
			yield(int(number), key)
		case byName:
			if i, found := slices.BinarySearch(x.keys, string(name)); found {
				yield(i, key)
			}
		}
	}
}

// namesOf yields the names of each instance that one of keys selects.
func (x *expansion) namesOf(keys iter.Seq[addrs.InstanceKey]) iter.Seq[map[string]cty.Value] {
	return func(yield func(map[string]cty.Value) bool) {
		for selected := range keys {
			for i, key := range x.matching(selected) {
				if !yield(x.namesWithKey(i, key)) {
					return
				}
			}
		}
	}
}

// namesWithKey is names, but gives a stand-in the key that it has taken.
func (x *expansion) namesWithKey(i int, key addrs.InstanceKey) map[string]cty.Value {
	number, byNumber := key.(addrs.IntKey)
	name, byName := key.(addrs.StringKey)
	switch {
	case !x.known && byNumber:
		return countNames(cty.NumberIntVal(int64(number)))
	case !x.known && byName:
		return eachNames(cty.StringVal(string(name)), cty.DynamicVal)
	}
	return x.names(i)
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

package eval

import (
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/leaf/marks"
)

// A Result is what an instance came to when it was opened or read.
type Result struct {
	value cty.Value
	block *Block
	scope scope // with self
}

// Result takes what the provider answered, and records the secrets in it.
func (inst Instance) Result(answer cty.Value) Result {
	if !inst.block.Ephemeral() && isEphemeral(inst.Args) { // any of the answer may be made from them
		answer = answer.Mark(marks.Ephemeral)
	}
	addResult(inst.scope.secrets, answer, inst.Args)
	return inst.withResult(answer)
}

func (inst Instance) withResult(self cty.Value) Result {
	r := Result{value: self, block: inst.block, scope: inst.scope}
	if len(r.block.Resource.Postconditions) > 0 || r.block.expires != nil {
		r.scope = r.scope.with(map[string]cty.Value{"self": self})
	}
	return r
}

// Value gives what references to the instance are to give.
func (r Result) Value() cty.Value { return r.block.types.share(r.value) }

// unread stands for each lease that is only targeted, counted or depended on.
// They share it, because a value's own marks take some 300 bytes.
var unread = cty.EmptyObjectVal.Mark(marks.Ephemeral)

// Trimmed is the Value of a lease without the attributes that no expression can
// reach. With many instances, those are half of the memory that a run holds.
func (r Result) Trimmed() cty.Value {
	switch {
	case r.block.usedWhole:
		return r.Value()
	case len(r.block.usedAttributes) == 0:
		return unread
	}
	whole, marked := r.value.Unmark()
	attrs := make(map[string]cty.Value, len(r.block.usedAttributes))
	for name := range r.block.usedAttributes {
		if whole.Type().HasAttribute(name) {
			attrs[name] = whole.GetAttr(name)
		}
	}
	return r.block.types.share(cty.ObjectVal(attrs)).WithMarks(marked)
}

// noteAttributes records what an expression takes from the instances of b at sites.
func (b *Block) noteAttributes(o *outline, sites []site) {
	for _, s := range sites {
		name, _, _ := o.attribute(s)
		if name == "" {
			b.usedWhole = true
			continue
		}
		if b.usedAttributes == nil {
			b.usedAttributes = map[string]bool{}
		}
		b.usedAttributes[name] = true
	}
}

// Postconditions reports those of the block's that are false.
func (r Result) Postconditions() hcl.Diagnostics {
	return r.scope.check(r.block.Resource.Postconditions, "Resource postcondition failed")
}

// typeSharer lets the instances of a block share one copy of their type. Each
// decoded object has its own, which is larger than its values.
type typeSharer struct{ first atomic.Pointer[cty.Type] }

// share gives val, with the first value's type if that is equal to its own.
func (s *typeSharer) share(val cty.Value) cty.Value {
	s.first.CompareAndSwap(nil, new(val.Type()))
	// The elements of a list all have the type of its first.
	if first := *s.first.Load(); first.Equals(val.Type()) {
		plain, marked := val.Unmark()
		return cty.ListVal([]cty.Value{cty.NullVal(first), plain}).Index(cty.NumberIntVal(1)).WithMarks(marked)
	}
	return val
}

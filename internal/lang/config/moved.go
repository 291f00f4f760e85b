package config

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/tflease/tflease/addrs"
)

// Move is a moved block. Its addresses start in the module that has it.
type Move struct {
	From, To Endpoint // nil if it is not a valid address
	Range    hcl.Range
}

// An Endpoint is a list of module calls, at the end of which may be a managed resource.
type Endpoint []Step

// A Step is a module call or a managed resource, with or without an instance's key.
type Step struct {
	Type, Name string // the type of a call is "module"
	Key        addrs.InstanceKey
}

func decodeMove(b *hcl.Block) Move {
	content, _, _ := b.Body.PartialContent(schemaOf([]string{"from", "to"}))
	return Move{decodeEndpoint(content.Attributes["from"]), decodeEndpoint(content.Attributes["to"]), b.DefRange}
}

func decodeEndpoint(attr *hcl.Attribute) Endpoint {
	if attr == nil {
		return nil
	}
	traversal, _ := decodeReference(attr.Expr)
	return EndpointOf(traversal)
}

// EndpointOf reads an address such as module.a["k"].TYPE.NAME. It is nil if that
// is not valid.
func EndpointOf(t hcl.Traversal) (steps Endpoint) {
	for len(t) > 0 {
		// These prefixes are optional, or name what is not read from state.
		if prefix := StepName(t[0]); (prefix == "resource" || prefix == "data") && len(t) > 2 && StepName(t[2]) != "" {
			if prefix == "data" {
				steps = append(steps, Step{Type: prefix})
			}
			t = t[1:]
		}
		if len(t) < 2 || StepName(t[0]) == "" || StepName(t[1]) == "" {
			return nil
		}
		step := Step{Type: StepName(t[0]), Name: StepName(t[1])}
		t = t[2:]
		if len(t) > 0 && StepName(t[0]) == "" {
			step.Key, t = stepKey(t[0]), t[1:]
			if step.Key == addrs.NoKey {
				return nil
			}
		}
		steps = append(steps, step)
	}
	return steps
}

// StepName gives the name in one step of a reference. It is empty for an index.
func StepName(step hcl.Traverser) string {
	switch step := step.(type) {
	case hcl.TraverseRoot:
		return step.Name
	case hcl.TraverseAttr:
		return step.Name
	}
	return ""
}

func stepKey(step hcl.Traverser) addrs.InstanceKey {
	index, ok := step.(hcl.TraverseIndex)
	var number int
	switch {
	case !ok:
	case index.Key.Type() == cty.String:
		return addrs.StringKey(index.Key.AsString())
	case gocty.FromCtyValue(index.Key, &number) == nil:
		return addrs.IntKey(number)
	}
	return addrs.NoKey
}

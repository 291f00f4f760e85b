package provider

import (
	"errors"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/msgpack"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/internal/leaf/schema"
)

// A configuration is a caller's value, made ready to send.
type configuration struct {
	schema  *Schema
	ty      cty.Type
	value   cty.Value // complete, and without its marks
	marks   []cty.PathValueMarks
	encoded *wire.DynamicValue
}

func newConfiguration(s *Schema, given cty.Value) (*configuration, hcl.Diagnostics) {
	if given == cty.NilVal || given.IsNull() {
		given = cty.EmptyObjectVal
	}
	value, err := schema.Complete(s, given)
	if err != nil {
		return nil, invalidConfig(err)
	}
	c := &configuration{schema: s, ty: s.ImpliedType(), value: value}
	if value.ContainsMarked() {
		c.value, c.marks = value.UnmarkDeepWithPaths()
	}
	encoded, err := msgpack.Marshal(c.value, c.ty)
	if err != nil {
		return nil, invalidConfig(schema.PathOf(s, err).NewErrorf("this value cannot be sent to a provider"))
	}
	c.encoded = &wire.DynamicValue{Msgpack: encoded}
	return c, nil
}

// checkKnown refuses unknown values, which only validation may be given.
func (c *configuration) checkKnown() hcl.Diagnostics {
	if c.value.IsWhollyKnown() {
		return nil
	}
	return invalidConfig(cty.Walk(c.value, func(path cty.Path, v cty.Value) (bool, error) {
		if !v.IsKnown() {
			return false, path[:min(len(path), 1)].NewErrorf("the value is not known yet")
		}
		return true, nil
	}))
}

func invalidConfig(err error) hcl.Diagnostics {
	var at cty.PathError
	errors.As(err, &at)
	diags := fault(ephemeral.FaultMisuse, "Invalid configuration", "In %s: %s.", describe(at.Path, "the block"), strings.TrimRight(err.Error(), "."))
	extra(diags[0]).Path = at.Path
	return diags
}

// describe names the attributes along a path, or gives root if there are none.
// It leaves out map keys, which may be secret.
func describe(path cty.Path, root string) string {
	var names []string
	for _, step := range path {
		if attr, ok := step.(cty.GetAttrStep); ok {
			names = append(names, attr.Name)
		}
	}
	if names == nil {
		return root
	}
	return `"` + strings.Join(names, ".") + `"`
}

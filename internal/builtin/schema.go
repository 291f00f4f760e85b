package builtin

import (
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/host/wire"
)

type schema struct {
	description string
	attributes  []attribute
}

type attribute struct {
	name        string
	ty          cty.Type
	traits      traits
	description string
}

type traits int

const (
	required traits = 1 << iota
	optional
	computed
	sensitive
)

func (s schema) describe() *wire.Schema {
	block := &wire.Block{Description: s.description}
	for _, a := range s.attributes {
		ty, _ := a.ty.MarshalJSON() // Only a capsule type has no JSON.
		block.Attributes = append(block.Attributes, &wire.Attribute{
			Name: a.name, Type: ty, Description: a.description,
			Required: a.traits&required != 0, Optional: a.traits&optional != 0,
			Computed: a.traits&computed != 0, Sensitive: a.traits&sensitive != 0,
		})
	}
	return &wire.Schema{Block: block}
}

func (s schema) objectType() cty.Type {
	types := map[string]cty.Type{}
	for _, a := range s.attributes {
		types[a.name] = a.ty
	}
	return cty.Object(types)
}

// A block is the attributes of one call, and what is wrong with those that have
// been read. Its readers pass over what is unknown, which in an Open nothing is.
type block struct {
	values map[string]cty.Value
	diags  diagnostics

	// originals has the strings that go-cty has changed in values, by what they became.
	originals map[string]string
}

func (b *block) reject(name, format string, args ...any) {
	b.diags = append(b.diags, errorf("Invalid "+name, format, args...).at(name)...)
}

func isSet(v cty.Value) bool { return v.IsKnown() && !v.IsNull() }

// stringIn returns nil for a string that is null or unknown.
func stringIn(v cty.Value) *string {
	if !isSet(v) {
		return nil
	}
	return new(v.AsString())
}

func (b *block) text(name string) *string { return stringIn(b.values[name]) }

func (b *block) flag(name string) *bool {
	if !isSet(b.values[name]) {
		return nil
	}
	return new(b.values[name].True())
}

func (b *block) duration(name string, fallback time.Duration) time.Duration {
	text := b.text(name)
	if text == nil {
		return fallback
	}
	d, err := time.ParseDuration(*text)
	if err != nil || d <= 0 {
		b.reject(name, `It must be a positive duration, such as "30s" or "15m".`)
	}
	return d
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}

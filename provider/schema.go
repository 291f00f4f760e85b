package provider

import (
	"github.com/tflease/tflease/internal/leaf/marks"
	"github.com/tflease/tflease/internal/leaf/schema"
)

type (
	// A Schema describes the body of a block: a provider's configuration, a data
	// source, an ephemeral resource, or something nested in one. Its Attributes
	// and Blocks are by name. Spec gives the hcldec specification that decodes
	// such a body, and ImpliedType the type of the result. Those that a
	// [Provider] returns are shared, and must not be changed.
	Schema = schema.Schema

	// An Attribute is an argument, a result, or both. It has a Type, and may be
	// Required, Optional, Computed, Sensitive, Deprecated or Nested.
	Attribute = schema.Attribute

	// Nested describes the objects of a nested block type or nested attribute:
	// their Schema and Nesting, and the MinItems and MaxItems of blocks.
	Nested = schema.Nested

	// Nesting says how nested objects are gathered into one value.
	Nesting = schema.Nesting

	// A Mark is a cty mark that this package puts on values.
	Mark = marks.Mark
)

// The nesting modes, numbered as in the plugin protocol.
const (
	NestingSingle = schema.NestingSingle // one object, or null
	NestingList   = schema.NestingList   // a list of objects
	NestingSet    = schema.NestingSet    // a set of objects
	NestingMap    = schema.NestingMap    // a map of objects; a block's label is its key
	NestingGroup  = schema.NestingGroup  // one object, empty where the block is absent
)

const (
	// Ephemeral is on the whole result of [Provider.Open]. A value that
	// carries it must not be stored or shown.
	Ephemeral = marks.Ephemeral

	// Sensitive is on those attributes in the result of
	// [Provider.ReadDataSource] that the schema calls sensitive.
	Sensitive = marks.Sensitive
)

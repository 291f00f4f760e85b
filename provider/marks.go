package provider

import "github.com/tflease/tflease/internal/leaf/marks"

// A Mark is a cty mark that this package puts on values.
type Mark = marks.Mark

const (
	// Ephemeral is on the whole result of [Provider.Open]. A value that
	// carries it must not be stored or shown.
	Ephemeral Mark = marks.Ephemeral

	// Sensitive is on those attributes in the result of
	// [Provider.ReadDataSource] or [Provider.DecodeState] that the schema calls
	// sensitive.
	Sensitive Mark = marks.Sensitive
)

package provider

// A Mark is a cty mark that this package puts on values.
type Mark string

const (
	// Ephemeral is on the whole result of [Provider.Open]. A value that
	// carries it must not be stored or shown.
	Ephemeral Mark = "ephemeral"

	// Sensitive is on those attributes in the result of
	// [Provider.ReadDataSource] that the schema calls sensitive.
	Sensitive Mark = "sensitive"
)

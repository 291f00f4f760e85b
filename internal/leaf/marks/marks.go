// Package marks has the cty marks that providers and the configuration
// language share.
package marks

// A Mark is a cty mark that says how a value must be treated.
type Mark string

const (
	// Ephemeral marks a value that must not be stored or shown.
	Ephemeral Mark = "ephemeral"

	// Sensitive marks a value that must not be shown.
	Sensitive Mark = "sensitive"
)

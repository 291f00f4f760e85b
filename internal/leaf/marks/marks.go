// Package marks has the cty marks that values carry, from providers to expressions.
package marks

// A Mark says how a value must be handled.
type Mark string

const (
	// Ephemeral is on a value that must not be stored or shown.
	Ephemeral Mark = "ephemeral"

	// Sensitive is on a value that must not be shown.
	Sensitive Mark = "sensitive"

	// Concealed is on a remote state's sensitive output, which Terraform does not call
	// sensitive. It keeps the value out of errors, and changes nothing that an expression gives.
	Concealed Mark = "concealed"

	// Copied is on a copy of a sensitive value that Terraform has lost track of. It is
	// like Concealed, but cannot be a key of for_each, which addresses would show.
	Copied Mark = "copied"
)

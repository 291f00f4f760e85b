// Package config reads a directory of Terraform configuration, and the values
// given for its variables. It evaluates nothing that has references.
package config

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/zclconf/go-cty/cty"
)

// Config is the root module of a configuration, with its overrides applied.
type Config struct {
	// Sources holds each file's text, for snippets. The defaults of sensitive
	// and ephemeral variables are blanked.
	Sources map[string]*hcl.File

	Requirements map[string]*Requirement // by local name
	Providers    map[string]*Provider    // by NAME or NAME.ALIAS
	Variables    map[string]*Variable
	Locals       map[string]*hcl.Attribute
	Resources    map[string]*Resource // by data.TYPE.NAME or ephemeral.TYPE.NAME
	Outputs      map[string]*Output

	// Foreign has the managed resources (TYPE.NAME) and the modules
	// (module.NAME), which are passed over.
	Foreign map[string]hcl.Range
}

// Requirement is an entry of required_providers.
type Requirement struct {
	Source, Version string // either may be empty
	Range           hcl.Range
}

// Provider is a provider block.
type Provider struct {
	Name      string
	Version   string // the constraint in its old place
	Arguments Arguments
	Range     hcl.Range
	// Faults are errors that matter only if the block is needed.
	Faults hcl.Diagnostics
}

// Variable is a variable block.
type Variable struct {
	Name                 string
	Type                 cty.Type
	Default              cty.Value // cty.NilVal if there is none
	Sensitive, Ephemeral bool
	Validations          []Condition
	Range                hcl.Range

	nullable bool
	literal  bool // text given for it is a string, not an expression
	defaults *typeexpr.Defaults
}

// Resource is an ephemeral or a data block.
type Resource struct {
	Data       bool
	Type, Name string

	Provider      string // NAME or NAME.ALIAS
	ProviderRange hcl.Range

	Count, ForEach, Enabled       hcl.Expression // at most one is set
	DependsOn                     []hcl.Traversal
	Preconditions, Postconditions []Condition
	Arguments                     Arguments

	Range, TypeRange hcl.Range
	// Faults are errors that matter only if the block is needed.
	Faults hcl.Diagnostics
}

// Output is an output block.
type Output struct {
	Name          string
	Value         hcl.Expression
	Ephemeral     bool
	DependsOn     []hcl.Traversal
	Preconditions []Condition
	Range         hcl.Range
}

// Condition is a validation, precondition or postcondition block.
type Condition struct {
	Condition, Message hcl.Expression
}

// Arguments is the part of a block that a provider's schema describes.
type Arguments struct {
	Body hcl.Body
	// Expressions are all those in Body, found without the schema.
	Expressions []Expression
}

// Expression is an expression with the names of the iterators that dynamic
// blocks around it declare.
type Expression struct {
	hcl.Expression
	Iterators []string
}

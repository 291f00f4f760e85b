// Package config reads a Terraform configuration: the root module, the values
// given for its variables, and the tree of modules that it calls. It evaluates
// only what needs no provider and no state.
package config

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
)

// Module is what the files of one folder declare, with their overrides applied.
type Module struct {
	Requirements map[string]*Requirement // by local name
	Providers    map[ProviderName]*Provider
	Variables    map[string]*Variable
	Locals       map[string]*hcl.Attribute
	Resources    map[addrs.Resource]*Resource
	Outputs      map[string]*Output
	Calls        map[string]*ModuleCall
	Moves        []Move
	Backend      *Backend    // nil if there is none
	Encryption   *Encryption // nil if there is none
}

func newModule() *Module {
	return &Module{
		Requirements: map[string]*Requirement{},
		Providers:    map[ProviderName]*Provider{},
		Variables:    map[string]*Variable{},
		Locals:       map[string]*hcl.Attribute{},
		Resources:    map[addrs.Resource]*Resource{},
		Outputs:      map[string]*Output{},
		Calls:        map[string]*ModuleCall{},
	}
}

// Requirement is an entry of required_providers.
type Requirement struct {
	Source, Version string   // either may be empty
	Aliases         []string // those that a caller has to pass
	Range           hcl.Range
}

// Backend is a backend, cloud or state_store block.
type Backend struct {
	Type      string // a backend block's label, or else the block's type
	Arguments hcl.Attributes
	// Workspaces has the arguments of that nested block, or is nil.
	Workspaces hcl.Attributes
	Range      hcl.Range
}

// Encryption is OpenTofu's encryption block.
type Encryption struct {
	// Text is the block's body as it was written. It may hold a passphrase.
	Text  string
	Range hcl.Range
}

// ProviderName is what one module calls a provider configuration.
type ProviderName struct {
	Name  string
	Alias string // empty for the default configuration
}

// String gives NAME or NAME.ALIAS.
func (n ProviderName) String() string {
	if n.Alias == "" {
		return n.Name
	}
	return n.Name + "." + n.Alias
}

// ProviderRef is a use of a provider configuration.
type ProviderRef struct {
	ProviderName
	Range hcl.Range
}

// Provider is a provider block.
type Provider struct {
	Name, Alias string
	Version     string // the constraint in its old place
	Arguments   Arguments
	Range       hcl.Range
	// Faults are errors that matter only if the block is needed.
	Faults hcl.Diagnostics

	// empty says that the block has at most an alias. In a child module it then
	// stands for what the caller passes.
	empty bool
}

// Variable is a variable block.
type Variable struct {
	Name                 string
	Type                 cty.Type
	Default              cty.Value // cty.NilVal if there is none
	Sensitive, Ephemeral bool
	Validations          []Condition
	Range                hcl.Range

	// Early says that Terraform and OpenTofu need the value to load the configuration:
	// the block has const = true, or it is the root's and a module's source or version uses it.
	Early bool

	nullable bool
	literal  bool // text given for it is a string, not an expression
	defaults *typeexpr.Defaults
}

// Repetition says which instances a block has. At most one field is set.
type Repetition struct {
	Count, ForEach, Enabled hcl.Expression
}

// Resource is a resource, data or ephemeral block.
type Resource struct {
	Addr        addrs.Resource
	ProviderRef ProviderRef // as written, or as the type implies
	Repetition

	// These are empty for a managed resource, whose values come from state.
	DependsOn                     []hcl.Traversal
	Preconditions, Postconditions []Condition
	Arguments                     Arguments

	Range, TypeRange hcl.Range
	// Faults are errors that matter only if the block is needed.
	Faults hcl.Diagnostics
}

// ModuleCall is a module block.
type ModuleCall struct {
	Name string
	Repetition
	DependsOn []hcl.Traversal
	Inputs    map[string]*hcl.Attribute
	Range     hcl.Range

	source, version *hcl.Attribute
	providers       []passedProvider
	faults          hcl.Diagnostics
}

// passedProvider is an entry of a module block's providers argument.
type passedProvider struct {
	child, parent ProviderRef
	faults        hcl.Diagnostics // errors that matter only if a block uses it
}

// Output is an output block.
type Output struct {
	Name                 string
	Value                hcl.Expression
	Type                 cty.Type // cty.DynamicPseudoType if there is none
	Sensitive, Ephemeral bool
	DependsOn            []hcl.Traversal
	Preconditions        []Condition
	Range                hcl.Range

	defaults *typeexpr.Defaults
	typeErr  error // why its type cannot be read, which matters only if it is needed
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

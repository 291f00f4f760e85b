// Package eval evaluates a configuration. It starts no process and holds no
// lease: it says which instances of which blocks a request needs, and what their
// arguments are, given the values of the blocks so far.
//
//   - [Load] builds the [Graph] of the declarations that a request refers to. A
//     node stands for its declaration in all the instances of its module.
//   - [Graph.Check] works out the instances that are needed, and evaluates them
//     with every block's result unknown. That finds the errors which can be known
//     before anything opens, and gives a [Plan].
//   - [Values] takes the results of blocks as the caller obtains them, and
//     evaluates what follows from them.
//
// No diagnostic from this package holds an ephemeral or sensitive value.
package eval

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/redact"
	"github.com/tflease/tflease/internal/leaf/registry"
	"github.com/tflease/tflease/internal/leaf/schema"
)

// Request says what is wanted of a configuration.
type Request struct {
	Exports []Export
	Targets []string // addresses to open whether or not a value needs them
	Outputs []string // globs that pick among the ephemeral outputs; none picks all
	Probe   string   // the address of an instance that the caller opens again and again
	Expires []Expiry
}

// Export asks for the value of an expression under a name.
type Export struct {
	Name   string
	Expr   string
	File   bool // from -file, not -env
	Base64 bool // from -file-base64; File is set too
	Spread bool // from -env-from, which has no Name
}

// flag is the one that asked for x.
func (x Export) flag() string {
	switch {
	case x.Spread:
		return "-env-from"
	case x.Base64:
		return "-file-base64"
	case x.File:
		return "-file"
	}
	return "-env"
}

// Value is the result of an Export or of an ephemeral output.
type Value struct {
	Name   string
	File   bool
	Base64 bool
	Spread bool
	Value  cty.Value // wholly known, with its ephemeral and sensitive marks
	Range  hcl.Range // of its expression
}

// Outside is what evaluation needs besides the configuration.
type Outside struct {
	Providers Providers
	State     State
	// Secrets is told the secrets that evaluation meets.
	Secrets *redact.Secrets
}

// Providers answers the questions that only a provider can. Its methods are
// called repeatedly and from many goroutines. Their diagnostics hold no secret.
type Providers interface {
	ConfigSchema(context.Context, *Provider) (*schema.Schema, hcl.Diagnostics)
	// BlockSchema is called only once ConfigSchema has succeeded for the block's provider.
	BlockSchema(context.Context, *Block) (*schema.Schema, hcl.Diagnostics)
	Functions(context.Context, ProviderNeed) (map[string]function.Function, hcl.Diagnostics)
}

// ProviderNeed is a provider, and a place that needs it.
type ProviderNeed struct {
	Source registry.Source
	Module *config.Tree
	Name   string // the provider's local name in Module
	At     hcl.Range
}

// EphemeralBlocks lists those of every module that can be read, in order.
func EphemeralBlocks(root *config.Tree) []addrs.ConfigResource {
	var blocks []addrs.ConfigResource
	for module := range root.All() {
		for _, addr := range resourcesOf(module) {
			if addr.Mode == addrs.EphemeralResourceMode {
				blocks = append(blocks, addr.InModule(module.Path))
			}
		}
	}
	return blocks
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// resourcesOf lists a module's resources of every mode, in order.
func resourcesOf(module *config.Tree) []addrs.Resource {
	return slices.SortedFunc(maps.Keys(module.Resources), addrs.Resource.Compare)
}

// providersOf lists a module's provider blocks, in order.
func providersOf(module *config.Tree) []*config.Provider {
	return slices.SortedFunc(maps.Values(module.Providers), func(a, b *config.Provider) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Alias, b.Alias))
	})
}

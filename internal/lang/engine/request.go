package engine

import (
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/provider"
)

// DefaultParallelism is the number of Open and Read calls under way at once.
const DefaultParallelism = 10

// Request says which configuration to load and what is wanted of it.
type Request struct {
	Dir         string // where the configuration is; empty for the working directory
	PluginDirs  []string
	Vars        []config.VarArg // in command-line order
	Environ     []string        // as from os.Environ
	Exports     []Export
	Targets     []string // addresses of blocks to open whether or not a value needs them
	Parallelism int      // zero for DefaultParallelism
	Tracker     []ephemeral.Option
	Provider    []provider.Option
	Hooks       Hooks
}

// Export asks for the value of an expression under a name.
type Export struct {
	Name string
	Expr string
	File bool // from -file, not -env
}

// Hooks report progress. Each may be nil, and is called from many goroutines.
type Hooks struct {
	// NotOpened lists the ephemeral blocks that nothing needs, if there are
	// any, before anything opens.
	NotOpened func([]addrs.ConfigResource)
	// Expanded gives a block's instance count before the first of them starts.
	Expanded func(res addrs.ConfigResource, instances int)
	// Start and End surround the opening of an instance, or the reading of one
	// whose mode is data.
	Start func(addrs.AbsResourceInstance)
	End   func(addr addrs.AbsResourceInstance, elapsed time.Duration, failed bool)
	// ProviderLost says why a provider that holds leases has ended, between a
	// successful Open and Close. name is NAME or NAME.ALIAS.
	ProviderLost func(name string, diags hcl.Diagnostics)
}

// Value is the result of an Export or of an ephemeral output.
type Value struct {
	Name  string
	File  bool
	Value cty.Value // wholly known and unmarked, but to be treated as secret
	Range hcl.Range // of its expression
}

// Type is an ephemeral resource type that a provider offers.
type Type struct {
	Name     string
	Provider string // its source address
	Schema   *provider.Schema
}

package run

import (
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/eval"
	"github.com/tflease/tflease/provider"
)

// DefaultParallelism is the number of Open and Read calls under way at once.
const DefaultParallelism = 10

// Request says which configuration to load and what is wanted of it.
type Request struct {
	Dir        string // where the configuration is; empty for the working directory
	PluginDirs []string
	Vars       []config.VarArg // in command-line order
	Environ    []string        // as from os.Environ
	Exports    []Export
	Targets    []string // addresses of blocks to open whether or not a value needs them
	Outputs    []string // globs that pick among the ephemeral outputs; none picks all
	Probe      string   // the address of the instance that [Engine.Probe] is about
	State      string   // a state file to read in place of the backend's state
	// PrivateDir gives a folder that only the user can read, and that is removed
	// after the run. It is called only if a remote state needs one.
	PrivateDir  func() (string, error)
	Builtin     Builtin
	Parallelism int // zero for DefaultParallelism
	Tracker     []ephemeral.Option
	Provider    []provider.Option
	Hooks       Hooks

	Expires []Expiry
}

// Builtin says how to start the provider named tflease. Without a Path, that
// provider is looked for like any other.
type Builtin struct {
	Path    string
	Options []provider.Option
}

type (
	// Export asks for the value of an expression under a name.
	Export = eval.Export
	// Expiry says when the leases of a block expire, if their provider does not.
	Expiry = eval.Expiry
	// Value is the result of an Export or of an ephemeral output.
	Value = eval.Value
	// Uses says what stands on a block, directly or through others.
	Uses = eval.Uses
)

// Hooks report progress. Each may be nil, and is called from many goroutines.
type Hooks struct {
	// NotOpened lists the ephemeral blocks that nothing needs, if there are
	// any, before anything opens.
	NotOpened func([]addrs.ConfigResource)
	// Expanded gives how many of a block's instances are needed, before the first of them starts.
	Expanded func(res addrs.ConfigResource, instances int)
	// Start and End surround the opening of an instance, or the reading of one
	// whose mode is data.
	Start func(addrs.AbsResourceInstance)
	End   func(addr addrs.AbsResourceInstance, elapsed time.Duration, failed bool)
	// Leased comes just before the End of an Open that succeeded. A time is zero
	// if the lease needs no renewal, or has no known expiry.
	Leased func(addr addrs.AbsResourceInstance, renewAt, expiresAt time.Time)
	// ProviderLost says why a provider that holds leases has first crashed, between
	// the opening and Close. A fresh process takes over. name is NAME or NAME.ALIAS,
	// after the path of its module if that is not the root.
	ProviderLost func(name string, diags hcl.Diagnostics)
}

// Type is an ephemeral resource type that a provider offers.
type Type struct {
	Name     string
	Provider string // its source address
	Schema   *provider.Schema
}

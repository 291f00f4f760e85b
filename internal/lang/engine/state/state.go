// Package state refuses to read state. It goes once internal/lang/state can.
package state

import (
	"context"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
)

type (
	Config struct {
		Root            *config.Tree
		Workspace, File string
		Environ         []string
		PrivateDir      func() (string, error)
	}
	Reader   struct{}
	State    struct{}
	Instance struct{ Key addrs.InstanceKey }
)

var (
	Builtin      *provider.Provider
	RemoteSchema = &provider.Schema{}
	refusal      = diag.Errorf(nil, "Cannot read state", "tflease reads no state.")
)

func NewReader(Config) *Reader                                           { return nil }
func ValidateRemote(cty.Value) hcl.Diagnostics                           { return refusal }
func (*Reader) Root(context.Context) (*State, hcl.Diagnostics)           { return nil, refusal }
func (*State) Instances(addrs.ModuleInstance, addrs.Resource) []Instance { return nil }
func (*State) NotApplied(string) hcl.Diagnostics                         { return refusal }
func (*Reader) Remote(context.Context, string, cty.Value) (cty.Value, hcl.Diagnostics) {
	return cty.NilVal, refusal
}
func (Instance) Value(context.Context, *provider.Provider) (cty.Value, hcl.Diagnostics) {
	return cty.NilVal, refusal
}

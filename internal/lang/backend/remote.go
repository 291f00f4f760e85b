package backend

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/state"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// Remote reads the instance addr of terraform_remote_state, given a wholly known
// object of [state.RemoteSchema]. The result is that object with its outputs.
func (r *Reader) Remote(ctx context.Context, addr addrs.AbsResourceInstance, config cty.Value) (cty.Value, hcl.Diagnostics) {
	if diags := state.ValidateRemote(config); diags.HasErrors() {
		return cty.DynamicVal, diags
	}
	var val cty.Value
	s, err := r.readRemote(ctx, addr, config)
	if err == nil {
		val, err = s.Remote(config)
	}
	if err != nil {
		var secrets redact.Secrets
		secrets.Add(config, cty.NilVal)
		diags := failure("Cannot read the remote state", err)
		diags[0].Detail = secrets.Scrub(diags[0].Detail)
		return cty.DynamicVal, diags
	}
	return val, nil
}

func (r *Reader) readRemote(ctx context.Context, addr addrs.AbsResourceInstance, config cty.Value) (*state.State, error) {
	config, _ = config.UnmarkDeep()
	b := location{typeName: config.GetAttr("backend").AsString(), workspace: defaultWorkspace}
	if name := config.GetAttr("workspace"); !name.IsNull() {
		b.workspace = name.AsString()
	}
	if b.workspace == "" && b.typeName != "local" { // In TF_WORKSPACE it would select the default one.
		return nil, errors.New("the name of the workspace is empty")
	}
	var err error
	b.arguments, err = plainArguments(config.GetAttr("config"))
	if err != nil {
		return nil, err
	}
	keys, err := r.encryptionOfRemote(addr)
	if err != nil {
		return nil, err
	}
	key := fmt.Sprintf("%q %q %#v %q", b.typeName, b.workspace, b.arguments, keys.stateBlock())
	// A configuration that holds a lease's value changes with each generation.
	if previous, known := r.keys.Swap(addr, key); known && previous != key {
		r.states.Delete(previous)
	}
	s, err := r.once(ctx, key, func(ctx context.Context) (*state.State, error) {
		if b.typeName == "local" {
			return r.readLocal(ctx, b, keys)
		}
		return r.pullPrivately(ctx, b, keys, b.String())
	})
	if err != nil {
		r.states.Delete(key) // A replacement that needs it will try again.
	}
	return s, err
}

// plainArguments converts a backend's arguments, which may be null, to what encoding/json would give.
func plainArguments(object cty.Value) (arguments map[string]any, err error) {
	object, _ = object.UnmarkDeep()
	if object.IsNull() {
		return nil, nil
	}
	text, err := ctyjson.SimpleJSONValue{Value: object}.MarshalJSON()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err != nil || decoder.Decode(&arguments) != nil {
		return nil, errors.New("the backend's arguments must be known, and their numbers finite")
	}
	return arguments, nil
}

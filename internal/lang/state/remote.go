package state

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/redact"
	"github.com/tflease/tflease/provider"
)

// RemoteSchema describes the data source terraform_remote_state.
var RemoteSchema = &provider.Schema{
	Description: "The root outputs of another configuration's state.",
	Attributes: map[string]*provider.Attribute{
		"backend":   {Type: cty.String, Required: true},
		"config":    {Type: cty.DynamicPseudoType, Optional: true},
		"workspace": {Type: cty.String, Optional: true},
		"defaults":  {Type: cty.DynamicPseudoType, Optional: true},
		"outputs":   {Type: cty.DynamicPseudoType, Computed: true},
	},
}

// backendTypes are those of Terraform and OpenTofu together.
var backendTypes = []string{"azurerm", "consul", "cos", "gcs", "http", "inmem", "kubernetes", "local", "oci", "oss", "pg", "remote", "s3"}

// ValidateRemote checks an object of [RemoteSchema], which may hold unknown values.
func ValidateRemote(config cty.Value) hcl.Diagnostics {
	const summary = "Invalid remote state configuration"
	if config, _ = config.Unmark(); !config.IsKnown() {
		return nil
	}
	switch name := config.GetAttr("backend"); {
	case name.IsNull():
		return diag.Errorf(nil, summary, "The backend must not be null.")
	case name.IsKnown() && !name.IsMarked() && !slices.Contains(backendTypes, name.AsString()):
		// A later release of either tool may have it.
		return diag.Warningf(nil, "Unknown backend", "tflease knows of no backend %q.%s", name.AsString(), diag.DidYouMean(name.AsString(), backendTypes))
	}
	for _, name := range []string{"config", "defaults"} {
		v := config.GetAttr(name)
		if ty := v.Type(); !v.IsNull() && ty != cty.DynamicPseudoType && !ty.IsObjectType() && !ty.IsMapType() {
			return diag.Errorf(nil, summary, "The argument %s must be an object or a map.", name)
		}
	}
	if !config.GetAttr("outputs").IsNull() {
		return diag.Errorf(nil, summary, "The outputs come from the state, and cannot be set.")
	}
	return nil
}

// Remote reads the instance addr of terraform_remote_state, given a wholly known
// object of [RemoteSchema]. The result is that object with its outputs. Unlike
// in Terraform, a sensitive output stays sensitive.
func (r *Reader) Remote(ctx context.Context, addr addrs.AbsResourceInstance, config cty.Value) (cty.Value, hcl.Diagnostics) {
	if diags := ValidateRemote(config); diags.HasErrors() {
		return cty.DynamicVal, diags
	}
	outputs, err := r.remoteOutputs(ctx, addr, config)
	if err != nil {
		var secrets redact.Secrets
		secrets.Add(config, cty.NilVal)
		diags := failure("Cannot read the remote state", err)
		diags[0].Detail = secrets.Scrub(diags[0].Detail)
		return cty.DynamicVal, diags
	}
	config, configMarks := config.Unmark()
	result := config.AsValueMap()
	if defaults, defaultMarks := result["defaults"].Unmark(); !defaults.IsNull() {
		for name, v := range defaults.AsValueMap() {
			if _, set := outputs[name]; !set {
				outputs[name] = v.WithMarks(defaultMarks)
			}
		}
	}
	result["outputs"] = cty.ObjectVal(outputs)
	return cty.ObjectVal(result).WithMarks(configMarks), nil
}

func (r *Reader) remoteOutputs(ctx context.Context, addr addrs.AbsResourceInstance, config cty.Value) (map[string]cty.Value, error) {
	config, _ = config.UnmarkDeep()
	b := backend{typeName: config.GetAttr("backend").AsString(), workspace: defaultWorkspace}
	if name := config.GetAttr("workspace"); !name.IsNull() {
		b.workspace = name.AsString()
	}
	if b.workspace == "" && b.typeName != "local" { // In TF_WORKSPACE it would select the default one.
		return nil, errors.New("the name of the workspace is empty")
	}
	var err error
	if b.arguments, err = plainArguments(config.GetAttr("config")); err != nil {
		return nil, err
	}
	keys, err := r.encryptionOfRemote(addr)
	if err != nil {
		return nil, err
	}
	key := fmt.Sprintf("%q %q %#v %q", b.typeName, b.workspace, b.arguments, keys.stateBlock())
	s, err := r.once(ctx, key, func(ctx context.Context) (*State, error) {
		if b.typeName == "local" {
			return r.readLocal(ctx, b, keys)
		}
		return r.pullPrivately(ctx, b, keys, b.String())
	})
	if err != nil {
		return nil, err
	} else if !s.exists {
		return nil, fmt.Errorf("there is no state in %s: apply that configuration first", s.origin)
	}
	outputs, err := s.outputValues()
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", s.origin, err)
	}
	return outputs, nil
}

// plainArguments converts a backend's arguments, which may be null, to what encoding/json would give.
func plainArguments(object cty.Value) (arguments map[string]any, err error) {
	if object, _ = object.UnmarkDeep(); object.IsNull() {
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

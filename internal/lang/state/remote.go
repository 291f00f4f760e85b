package state

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/schema"
)

// RemoteSchema describes the data source terraform_remote_state.
var RemoteSchema = &schema.Schema{
	Description: "The root outputs of another configuration's state.",
	Attributes: map[string]*schema.Attribute{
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
	config, _ = config.Unmark()
	if !config.IsKnown() {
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

// Remote gives the value of a terraform_remote_state that has read s: config, a
// wholly known object of [RemoteSchema], with its outputs.
func (s *State) Remote(config cty.Value) (cty.Value, error) {
	if !s.exists {
		return cty.NilVal, fmt.Errorf("there is no state in %s: apply that configuration first", s.origin)
	}
	outputs, err := s.outputValues()
	if err != nil {
		return cty.NilVal, fmt.Errorf("%s cannot be read: %w", s.origin, err)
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

package state

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/marks"
	"github.com/tflease/tflease/internal/leaf/nfc"
	"github.com/tflease/tflease/internal/leaf/stored"
)

// An Instance is the current object of one instance of a managed resource.
type Instance struct {
	Key addrs.InstanceKey

	typeName string
	retyped  bool // a moved block gives it another type
	object   *object
	changes  *nfc.Changes
}

// A Decoder gives stored attributes the type that their schema has. A running
// provider is one.
type Decoder interface {
	DecodeState(ctx context.Context, typeName string, schemaVersion int64, attributes []byte) (cty.Value, hcl.Diagnostics)
}

// Value returns the instance's attributes, marked as sensitive where the schema
// or the state says so. With an error it is [cty.DynamicVal].
func (i Instance) Value(ctx context.Context, d Decoder) (cty.Value, hcl.Diagnostics) {
	if i.retyped {
		return cty.DynamicVal, diag.Errorf(nil, "Resource has changed since it was applied",
			"A moved block gives this %s another type, and only its provider can convert it. Apply the configuration first.", i.typeName)
	}
	if len(i.object.Attributes) == 0 || i.object.Attributes[0] != '{' {
		return cty.DynamicVal, diag.Errorf(nil, "Cannot read the state",
			"This %s has no attributes in the state, or has them in the form of Terraform 0.11. `terraform apply -refresh-only` rewrites them.", i.typeName)
	}
	paths, ok := parsePaths(i.object.Sensitive)
	if !ok {
		return cty.DynamicVal, diag.Errorf(nil, "Cannot read the state",
			"The sensitive_attributes of this %s are invalid, so there is no telling which of its values are secret.", i.typeName)
	}
	v, diags := d.DecodeState(ctx, i.typeName, i.object.SchemaVersion, i.object.Attributes)
	if diags.HasErrors() {
		return cty.DynamicVal, diags
	}
	i.changes.NoteSource("the state", string(i.object.Attributes))
	if d == Builtin {
		v = stored.Mark(v, inOutput(paths), marks.Copied)
	}
	return stored.Mark(v, paths, marks.Sensitive), diags
}

// A step is an attribute's name, or a key wrapped with its type.
type step struct {
	Type  string `json:"type"`
	Value any    `json:"value"`
}

func parsePaths(text json.RawMessage) (paths []cty.Path, ok bool) {
	var lists [][]step
	if text != nil && json.Unmarshal(text, &lists) != nil {
		return nil, false
	}
	paths = make([]cty.Path, len(lists))
	for i, steps := range lists {
		paths[i], ok = parsePath(steps)
		if !ok {
			return nil, false
		}
	}
	return paths, true
}

func parsePath(steps []step) (path cty.Path, ok bool) {
	for _, step := range steps {
		if name, ok := step.Value.(string); ok && step.Type == "get_attr" {
			path = append(path, cty.GetAttrStep{Name: cty.NormalizeString(name)})
			continue
		}
		wrapper, ok := step.Value.(map[string]any)
		if !ok || step.Type != "index" {
			return nil, false
		}
		switch key := wrapper["value"].(type) {
		case string:
			path = append(path, cty.IndexStep{Key: cty.StringVal(key)})
		case float64:
			path = append(path, cty.IndexStep{Key: cty.NumberFloatVal(key)})
		default: // It is an element of a set, and the whole set gets the mark.
			return path, true
		}
	}
	return path, true
}

// Builtin decodes terraform_data, the managed resource of Terraform's built-in provider.
var Builtin Decoder = builtin{}

type builtin struct{}

// dataType has the attributes that every version of Terraform gives terraform_data.
var dataType = cty.Object(map[string]cty.Type{
	"id": cty.String, "input": cty.DynamicPseudoType, "output": cty.DynamicPseudoType, "triggers_replace": cty.DynamicPseudoType,
})

func (builtin) DecodeState(_ context.Context, typeName string, schemaVersion int64, attributes []byte) (cty.Value, hcl.Diagnostics) {
	const only = "terraform_data"
	if typeName != only {
		return cty.DynamicVal, diag.Errorf(nil, "Unknown resource type", "Terraform's built-in provider has only %s, and no %q.", only, typeName)
	}
	if schemaVersion != 0 {
		return cty.DynamicVal, diag.Errorf(nil, "Cannot read the state", "The state has version %d of %s, and tflease knows only version 0.", schemaVersion, only)
	}
	v, err := stored.DecodeOpen(attributes, dataType)
	if err != nil {
		return cty.DynamicVal, diag.Errorf(nil, "Cannot read the state", "An attribute of this %s %v.", only, err)
	}
	return v, nil
}

// inOutput repeats for terraform_data's output the paths into its input. The
// output is a copy of the input, secrets and all, but the state has no paths for it.
func inOutput(paths []cty.Path) (repeated []cty.Path) {
	for _, path := range paths {
		if path.HasPrefix(cty.GetAttrPath("input")) {
			repeated = append(repeated, slices.Concat(cty.GetAttrPath("output"), path[1:]))
		}
	}
	return repeated
}

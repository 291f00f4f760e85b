package provider

import (
	"context"
	"errors"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/internal/leaf/schema"
	"github.com/tflease/tflease/internal/leaf/stored"
)

// DecodeState returns the value of a managed resource instance, given the
// "schema_version" and the JSON "attributes" that Terraform's state has for it.
// The value has the type that the provider's schema gives it, and [Sensitive]
// where the schema says so. With an error it is [cty.DynamicVal].
//
// Only attributes of an older version take a call, in which the provider
// upgrades them. Most providers can do that without being configured. The
// diagnostics quote nothing that the provider said, since that may hold values.
func (p *Provider) DecodeState(ctx context.Context, typeName string, schemaVersion int64, attributes []byte) (cty.Value, hcl.Diagnostics) {
	declared, diags := p.lookUp(ctx, resourceTypes, typeName)
	if diags.HasErrors() {
		return cty.DynamicVal, diags
	}
	var object cty.Value
	switch {
	case schemaVersion > declared.version:
		diags = fault(ephemeral.FaultMisuse, "State is newer than the provider",
			"The state has version %d of %s, and %s knows only version %d. Install the version of the provider that wrote the state.",
			schemaVersion, typeName, p.name, declared.version)
	case schemaVersion < declared.version:
		object, diags = p.upgradeState(ctx, typeName, declared, schemaVersion, attributes)
	default:
		object, diags = p.readState(typeName, declared.schema, attributes)
	}
	if diags.HasErrors() {
		return cty.DynamicVal, diags
	}
	if p.opts.OriginalText == nil { // whoever sets that has read the state's text itself
		diags = p.checkObjectText(typeName, &wire.DynamicValue{Json: attributes})
	}
	var paths []cty.Path
	for _, found := range schema.SensitivePaths(declared.schema, object) {
		paths = append(paths, found.Path)
	}
	return stored.Mark(object, paths, Sensitive), diags
}

func (p *Provider) readState(typeName string, s *Schema, attributes []byte) (cty.Value, hcl.Diagnostics) {
	object, err := stored.Decode(attributes, s.ImpliedType())
	if err == nil {
		// A block type that is newer than the state has no blocks, and is not null.
		object, err = schema.Complete(s, object)
		if err != nil {
			err = schema.PathOf(s, err).NewError(errMismatch)
		}
	}
	if err == nil {
		return object, nil
	}
	at, _ := errors.AsType[cty.PathError](err)
	return cty.NilVal, fault(ephemeral.FaultMisuse, "State does not match the provider",
		"In the stored %s, %s %v. The state is damaged, or was not written with this version of %s.",
		typeName, describe(at.Path, "the object"), err, p.name)
}

func (p *Provider) upgradeState(ctx context.Context, typeName string, declared declaredType, version int64, attributes []byte) (cty.Value, hcl.Diagnostics) {
	var response wire.UpgradeStateResponse
	diags, answered := p.call(ctx, wire.UpgradeState,
		&wire.UpgradeStateRequest{TypeName: typeName, Version: version, RawState: &wire.RawState{Json: attributes}}, &response)
	if diags.HasErrors() {
		if !answered && extra(diags[0]).Kind != ephemeral.FaultProvider {
			return cty.NilVal, diags // a timeout or the like, in our own words
		}
		return cty.NilVal, fault(ephemeral.FaultProvider, "Cannot upgrade the state",
			"%s failed to upgrade a stored %s from version %d to %d. What it said is not shown, since it may quote the state. "+
				"`terraform apply -refresh-only` upgrades the state for good, or shows the cause.", p.name, typeName, version, declared.version)
	}
	object, err := decodeObject(declared.schema, response.GetUpgradedState())
	if err != nil {
		return cty.NilVal, p.invalidResult(typeName, err)
	}
	return object, nil
}

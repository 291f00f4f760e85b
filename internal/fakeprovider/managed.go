package fakeprovider

import (
	"bytes"
	"context"
	"os"

	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// noteSchemaCall journals the call if FAKE_PROVIDER_SCHEMA is set, and reports
// whether to tell the host that it is optional.
func (s *server6) noteSchemaCall() (optional bool) {
	setting := os.Getenv("FAKE_PROVIDER_SCHEMA")
	if setting != "" {
		s.provider.record("schema", "", nil)
	}
	return setting == "optional"
}

// thingSchema describes fake_thing, a managed resource that exists only in the
// state. Its version 0 had "title" in place of "name".
func thingSchema() *tfprotov6.Schema {
	return &tfprotov6.Schema{Version: 1, Block: &tfprotov6.SchemaBlock{
		Attributes: attributes{
			optional("name", tftypes.String, "Any text."),
			optional("input", tftypes.DynamicPseudoType, "Any value."),
			optional("labels", tftypes.Set{ElementType: tftypes.String}, "A set."),
			optional("tags", tftypes.Map{ElementType: tftypes.String}, "A map."),
			computed("id", tftypes.String, `"id-" and the name.`),
			sensitive(computed("secret", tftypes.String, `"secret-" and the name.`)),
		},
		BlockTypes: blocks{block("rule", tfprotov6.SchemaNestedBlockNestingModeList, attributes{
			optional("port", tftypes.Number, "Any number."),
			sensitive(optional("password", tftypes.String, "Any text.")),
		})},
	}}
}

// planThing fills in what is computed, so that applying has nothing left to do.
func planThing(proposed *tfprotov6.DynamicValue) (*tfprotov6.DynamicValue, error) {
	if destroyed, err := proposed.IsNull(); destroyed || err != nil {
		return proposed, err
	}
	ty := thingSchema().ValueType()
	thing, err := decode(proposed, ty)
	if err != nil {
		return nil, err
	}
	thing.set("id", "id-"+thing.text("name"))
	thing.set("secret", "secret-"+thing.text("name"))
	return thing.encode(ty)
}

func (*server6) UpgradeResourceState(_ context.Context, req *tfprotov6.UpgradeResourceStateRequest) (*tfprotov6.UpgradeResourceStateResponse, error) {
	raw, ty := *req.RawState, thingSchema().ValueType()
	if req.Version == 0 {
		raw.JSON = bytes.Replace(raw.JSON, []byte(`"title"`), []byte(`"name"`), 1)
	}
	thing, err := raw.Unmarshal(ty)
	if err != nil {
		// As careless as some real providers are.
		failure := &tfprotov6.Diagnostic{Severity: tfprotov6.DiagnosticSeverityError, Summary: "Cannot upgrade " + string(raw.JSON), Detail: err.Error()}
		return &tfprotov6.UpgradeResourceStateResponse{Diagnostics: []*tfprotov6.Diagnostic{failure}}, nil
	}
	upgraded, err := tfprotov6.NewDynamicValue(ty, thing)
	return &tfprotov6.UpgradeResourceStateResponse{UpgradedState: &upgraded}, err
}

func (*server6) ValidateResourceConfig(context.Context, *tfprotov6.ValidateResourceConfigRequest) (*tfprotov6.ValidateResourceConfigResponse, error) {
	return &tfprotov6.ValidateResourceConfigResponse{}, nil
}

func (*server6) ReadResource(_ context.Context, req *tfprotov6.ReadResourceRequest) (*tfprotov6.ReadResourceResponse, error) {
	return &tfprotov6.ReadResourceResponse{NewState: req.CurrentState}, nil
}

func (*server6) PlanResourceChange(_ context.Context, req *tfprotov6.PlanResourceChangeRequest) (*tfprotov6.PlanResourceChangeResponse, error) {
	planned, err := planThing(req.ProposedNewState)
	return &tfprotov6.PlanResourceChangeResponse{PlannedState: planned}, err
}

func (*server6) ApplyResourceChange(_ context.Context, req *tfprotov6.ApplyResourceChangeRequest) (*tfprotov6.ApplyResourceChangeResponse, error) {
	return &tfprotov6.ApplyResourceChangeResponse{NewState: req.PlannedState}, nil
}

// UpgradeResourceState is the only call on fake_thing that protocol 5 has.
func (s server5) UpgradeResourceState(ctx context.Context, req *tfprotov5.UpgradeResourceStateRequest) (*tfprotov5.UpgradeResourceStateResponse, error) {
	r, err := s.six.UpgradeResourceState(ctx, &tfprotov6.UpgradeResourceStateRequest{Version: req.Version, RawState: (*tfprotov6.RawState)(req.RawState)})
	if err != nil {
		return nil, err
	}
	return &tfprotov5.UpgradeResourceStateResponse{UpgradedState: (*tfprotov5.DynamicValue)(r.UpgradedState), Diagnostics: diagnostics5(r.Diagnostics)}, nil
}

package fakeprovider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

// server5 translates protocol 5 for a server6.
type server5 struct {
	tfprotov5.ProviderServer // nil, as in server6

	six *server6
}

func (s server5) GetProviderSchema(ctx context.Context, _ *tfprotov5.GetProviderSchemaRequest) (*tfprotov5.GetProviderSchemaResponse, error) {
	r, err := s.six.GetProviderSchema(ctx, nil)
	if err != nil {
		return nil, err
	}
	return &tfprotov5.GetProviderSchemaResponse{
		ServerCapabilities:       (*tfprotov5.ServerCapabilities)(r.ServerCapabilities),
		ResourceSchemas:          schemas5(r.ResourceSchemas),
		Functions:                functions5(),
		Provider:                 &tfprotov5.Schema{Block: block5(r.Provider.Block)},
		DataSourceSchemas:        schemas5(r.DataSourceSchemas),
		EphemeralResourceSchemas: schemas5(r.EphemeralResourceSchemas),
	}, nil
}

func (server5) StopProvider(context.Context, *tfprotov5.StopProviderRequest) (*tfprotov5.StopProviderResponse, error) {
	return &tfprotov5.StopProviderResponse{}, nil
}

func (server5) PrepareProviderConfig(_ context.Context, req *tfprotov5.PrepareProviderConfigRequest) (*tfprotov5.PrepareProviderConfigResponse, error) {
	return &tfprotov5.PrepareProviderConfigResponse{PreparedConfig: req.Config}, nil
}

func (s server5) ConfigureProvider(ctx context.Context, req *tfprotov5.ConfigureProviderRequest) (*tfprotov5.ConfigureProviderResponse, error) {
	r, err := s.six.ConfigureProvider(ctx, &tfprotov6.ConfigureProviderRequest{Config: (*tfprotov6.DynamicValue)(req.Config)})
	if err != nil {
		return nil, err
	}
	return &tfprotov5.ConfigureProviderResponse{Diagnostics: diagnostics5(r.Diagnostics)}, nil
}

func (s server5) ValidateDataSourceConfig(ctx context.Context, req *tfprotov5.ValidateDataSourceConfigRequest) (*tfprotov5.ValidateDataSourceConfigResponse, error) {
	r, err := s.six.ValidateDataResourceConfig(ctx, &tfprotov6.ValidateDataResourceConfigRequest{TypeName: req.TypeName, Config: (*tfprotov6.DynamicValue)(req.Config)})
	if err != nil {
		return nil, err
	}
	return &tfprotov5.ValidateDataSourceConfigResponse{Diagnostics: diagnostics5(r.Diagnostics)}, nil
}

func (s server5) ReadDataSource(ctx context.Context, req *tfprotov5.ReadDataSourceRequest) (*tfprotov5.ReadDataSourceResponse, error) {
	r, err := s.six.ReadDataSource(ctx, &tfprotov6.ReadDataSourceRequest{TypeName: req.TypeName, Config: (*tfprotov6.DynamicValue)(req.Config)})
	if err != nil {
		return nil, err
	}
	return &tfprotov5.ReadDataSourceResponse{State: (*tfprotov5.DynamicValue)(r.State), Diagnostics: diagnostics5(r.Diagnostics)}, nil
}

func (s server5) ValidateEphemeralResourceConfig(ctx context.Context, req *tfprotov5.ValidateEphemeralResourceConfigRequest) (*tfprotov5.ValidateEphemeralResourceConfigResponse, error) {
	r, err := s.six.ValidateEphemeralResourceConfig(ctx, &tfprotov6.ValidateEphemeralResourceConfigRequest{TypeName: req.TypeName, Config: (*tfprotov6.DynamicValue)(req.Config)})
	if err != nil {
		return nil, err
	}
	return &tfprotov5.ValidateEphemeralResourceConfigResponse{Diagnostics: diagnostics5(r.Diagnostics)}, nil
}

func (s server5) OpenEphemeralResource(ctx context.Context, req *tfprotov5.OpenEphemeralResourceRequest) (*tfprotov5.OpenEphemeralResourceResponse, error) {
	r, err := s.six.OpenEphemeralResource(ctx, &tfprotov6.OpenEphemeralResourceRequest{TypeName: req.TypeName, Config: (*tfprotov6.DynamicValue)(req.Config)})
	if err != nil {
		return nil, err
	}
	response := &tfprotov5.OpenEphemeralResourceResponse{
		Result: (*tfprotov5.DynamicValue)(r.Result), Private: r.Private, RenewAt: r.RenewAt, Diagnostics: diagnostics5(r.Diagnostics),
	}
	if r.Deferred != nil {
		response.Deferred = &tfprotov5.Deferred{Reason: tfprotov5.DeferredReason(r.Deferred.Reason)}
	}
	return response, nil
}

func (s server5) RenewEphemeralResource(ctx context.Context, req *tfprotov5.RenewEphemeralResourceRequest) (*tfprotov5.RenewEphemeralResourceResponse, error) {
	r, err := s.six.RenewEphemeralResource(ctx, (*tfprotov6.RenewEphemeralResourceRequest)(req))
	if err != nil {
		return nil, err
	}
	return &tfprotov5.RenewEphemeralResourceResponse{Private: r.Private, RenewAt: r.RenewAt, Diagnostics: diagnostics5(r.Diagnostics)}, nil
}

func (s server5) CloseEphemeralResource(ctx context.Context, req *tfprotov5.CloseEphemeralResourceRequest) (*tfprotov5.CloseEphemeralResourceResponse, error) {
	r, err := s.six.CloseEphemeralResource(ctx, (*tfprotov6.CloseEphemeralResourceRequest)(req))
	if err != nil {
		return nil, err
	}
	return &tfprotov5.CloseEphemeralResourceResponse{Diagnostics: diagnostics5(r.Diagnostics)}, nil
}

func diagnostics5(from []*tfprotov6.Diagnostic) (to []*tfprotov5.Diagnostic) {
	for _, d := range from {
		to = append(to, &tfprotov5.Diagnostic{Severity: tfprotov5.DiagnosticSeverity(d.Severity), Summary: d.Summary, Detail: d.Detail, Attribute: d.Attribute})
	}
	return to
}

func schemas5(from map[string]*tfprotov6.Schema) map[string]*tfprotov5.Schema {
	to := make(map[string]*tfprotov5.Schema)
	for name, schema := range from {
		to[name] = &tfprotov5.Schema{Version: schema.Version, Block: block5(schema.Block)}
	}
	return to
}

func block5(from *tfprotov6.SchemaBlock) *tfprotov5.SchemaBlock {
	to := &tfprotov5.SchemaBlock{Description: from.Description}
	for _, a := range from.Attributes {
		to.Attributes = append(to.Attributes, &tfprotov5.SchemaAttribute{
			Name: a.Name, Type: a.Type, Description: a.Description,
			Required: a.Required, Optional: a.Optional, Computed: a.Computed, Sensitive: a.Sensitive,
		})
	}
	for _, b := range from.BlockTypes {
		to.BlockTypes = append(to.BlockTypes, &tfprotov5.SchemaNestedBlock{
			TypeName: b.TypeName, Nesting: tfprotov5.SchemaNestedBlockNestingMode(b.Nesting), Block: block5(b.Block),
		})
	}
	return to
}

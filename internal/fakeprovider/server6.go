package fakeprovider

import (
	"context"
	"os"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/ephemeraltest"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/renewal"
)

// server6 offers a Provider on protocol 6.
type server6 struct {
	tfprotov6.ProviderServer // nil: nothing makes the calls that are left out

	provider Provider
	version  int
	types    map[string]tftypes.Type
	stderr   *os.File // the real one, from before go-plugin replaced it
	settings atomic.Pointer[settings]
	leases   sync.Map // from an ID to a servedLease; kept after Close, which may be sent again
}

// settings are what Configure has said.
type settings struct {
	token, terraformVersion string
	backend                 *backend
}

type servedLease struct {
	plan       plan
	impl       ephemeral.ResourceInstance
	closeCalls atomic.Int64
}

func newServer(version int) *server6 {
	s := &server6{version: version, stderr: os.Stderr, types: map[string]tftypes.Type{
		"fake_lease":  leaseSchema().ValueType(),
		"fake_nested": nestedType(version),
		"fake_echo":   echoSchema().ValueType(),
	}}
	s.settings.Store(&settings{backend: new(backend)})
	return s
}

func (s *server6) GetProviderSchema(context.Context, *tfprotov6.GetProviderSchemaRequest) (*tfprotov6.GetProviderSchemaResponse, error) {
	return &tfprotov6.GetProviderSchemaResponse{
		ServerCapabilities: &tfprotov6.ServerCapabilities{GetProviderSchemaOptional: s.noteSchemaCall()},
		ResourceSchemas:    map[string]*tfprotov6.Schema{"fake_thing": thingSchema()},
		Functions:          functions(),
		Provider:           &tfprotov6.Schema{Block: providerSchema()},
		DataSourceSchemas:  map[string]*tfprotov6.Schema{"fake_echo": {Block: echoSchema()}},
		EphemeralResourceSchemas: map[string]*tfprotov6.Schema{
			"fake_lease":  {Block: leaseSchema()},
			"fake_nested": {Block: nestedSchema(s.version)},
		},
	}, nil
}

func (*server6) StopProvider(context.Context, *tfprotov6.StopProviderRequest) (*tfprotov6.StopProviderResponse, error) {
	return &tfprotov6.StopProviderResponse{}, nil
}

func (*server6) ValidateProviderConfig(context.Context, *tfprotov6.ValidateProviderConfigRequest) (*tfprotov6.ValidateProviderConfigResponse, error) {
	return &tfprotov6.ValidateProviderConfigResponse{}, nil
}

func (s *server6) ConfigureProvider(ctx context.Context, req *tfprotov6.ConfigureProviderRequest) (*tfprotov6.ConfigureProviderResponse, error) {
	config, err := decode(req.Config, providerSchema().ValueType())
	if err != nil {
		return nil, err
	}
	if err := s.openJournal(config.text("journal")); err != nil {
		config.reject("journal", err.Error())
	}
	s.settings.Store(&settings{token: config.text("token"), terraformVersion: req.TerraformVersion, backend: newBackend(config)})
	s.provider.record("configure", config.text("label"), nil)
	return &tfprotov6.ConfigureProviderResponse{Diagnostics: append(*config.diags, diagnostics(play(ctx, config.failingStep()))...)}, nil
}

// openJournal leaves the file open until the process exits.
func (s *server6) openJournal(path string) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		s.provider.SetJournal(file)
	}
	return err
}

func (s *server6) ValidateDataResourceConfig(_ context.Context, req *tfprotov6.ValidateDataResourceConfigRequest) (*tfprotov6.ValidateDataResourceConfigResponse, error) {
	config, err := decode(req.Config, s.types[req.TypeName])
	config.name("")
	config.failingStep()
	return &tfprotov6.ValidateDataResourceConfigResponse{Diagnostics: *config.diags}, err
}

func (s *server6) ReadDataSource(ctx context.Context, req *tfprotov6.ReadDataSourceRequest) (*tfprotov6.ReadDataSourceResponse, error) {
	config, err := decode(req.Config, s.types[req.TypeName])
	if err != nil {
		return nil, err
	}
	name := config.name("echo")
	s.provider.record("read", name, nil)
	s.echo(config, name)
	config.set("terraform_version", s.settings.Load().terraformVersion)
	state, err := config.encode(s.types[req.TypeName])
	return &tfprotov6.ReadDataSourceResponse{State: state, Diagnostics: diagnostics(play(ctx, config.failingStep()))}, err
}

func (s *server6) echo(config object, name string) {
	config.members["output"] = config.members["input"]
	config.set("secret", "secret-"+name)
	config.set("provider_token", s.settings.Load().token)
}

func (s *server6) ValidateEphemeralResourceConfig(_ context.Context, req *tfprotov6.ValidateEphemeralResourceConfigRequest) (*tfprotov6.ValidateEphemeralResourceConfigResponse, error) {
	config, err := decode(req.Config, s.types[req.TypeName])
	config.plan()
	return &tfprotov6.ValidateEphemeralResourceConfigResponse{Diagnostics: *config.diags}, err
}

func (s *server6) OpenEphemeralResource(ctx context.Context, req *tfprotov6.OpenEphemeralResourceRequest) (*tfprotov6.OpenEphemeralResourceResponse, error) {
	ty := s.types[req.TypeName]
	config, err := decode(req.Config, ty)
	if err != nil {
		return nil, err
	}
	plan := config.plan()
	if err := s.cause(plan.onOpen, plan.name); err != nil {
		return nil, err
	}
	reg, diags := s.provider.open(ctx, plan)
	response := &tfprotov6.OpenEphemeralResourceResponse{Diagnostics: diagnostics(diags), Private: reg.Private, RenewAt: reg.RenewAt}
	if diags.HasErrors() {
		return response, nil
	}
	s.leases.Store(leaseID(reg.Private), &servedLease{plan: plan, impl: reg.Impl})
	response.Private = wrap(reg.Private, plan).encode()
	if req.TypeName == "fake_lease" {
		s.echo(config, plan.name)
		config.set("id", leaseID(reg.Private))
		config.members["pid"] = tftypes.NewValue(tftypes.Number, os.Getpid())
	}

	switch plan.result {
	case "null":
		return response, nil
	case "garbage":
		// An array that claims four billion elements.
		response.Result = &tfprotov6.DynamicValue{MsgPack: []byte("\xdd\xff\xff\xff\xff")}
		return response, nil
	case "wrong_type":
		ty = tftypes.Object{AttributeTypes: map[string]tftypes.Type{"secret": tftypes.String}}
		config.members = map[string]tftypes.Value{"secret": config.members["secret"]}
	case "unknown":
		config.members["secret"] = tftypes.NewValue(tftypes.String, tftypes.UnknownValue)
	case "changed":
		config.set("result", "something else")
	case "deferred":
		response.Deferred = &tfprotov6.Deferred{Reason: tfprotov6.DeferredReasonAbsentPrereq}
	}
	response.Result, err = config.encode(ty)
	return response, err
}

// find journals and fails a call whose private data names no lease that this
// process can serve.
func (s *server6) find(call string, wrapped envelope) (*servedLease, []*tfprotov6.Diagnostic) {
	private := wrapped.Within
	if l, ok := s.leases.Load(leaseID(private)); ok {
		return l.(*servedLease), nil
	}
	if name, portable := portableName(private); portable {
		instance := ephemeraltest.NewInstance(nil, ephemeraltest.Script{RenewAfter: wrapped.RenewAfter})
		return &servedLease{plan: plan{name: name}, impl: &lease{provider: &s.provider, name: name, instance: instance}}, nil
	}
	s.provider.record(call, "", private)
	unknown := failure("No such lease")
	unknown[0].Extra = &ephemeral.DiagnosticExtra{Final: true}
	return nil, diagnostics(unknown)
}

func (s *server6) RenewEphemeralResource(ctx context.Context, req *tfprotov6.RenewEphemeralResourceRequest) (*tfprotov6.RenewEphemeralResourceResponse, error) {
	private := unwrap(req.Private)
	l, missing := s.find("renew", private)
	if missing != nil {
		return &tfprotov6.RenewEphemeralResourceResponse{Diagnostics: missing}, nil
	}
	if err := s.cause(l.plan.onRenew, l.plan.name); err != nil {
		return nil, err
	}
	next, diags := l.impl.Renew(ctx, renewal.Request{Private: private.Within})
	response := &tfprotov6.RenewEphemeralResourceResponse{Diagnostics: diagnostics(diags)}
	if diags.HasErrors() {
		response.Private = []byte("from-a-failed-renew") // A host must not keep it.
		return response, nil
	}
	if next != nil {
		response.Private, response.RenewAt = next.Private, next.RenewAt
	}
	if private.needed() {
		if response.Private != nil {
			private.Within = response.Private
		}
		if !response.RenewAt.IsZero() {
			private.ExpiresAt = timeIn(private.ExpiresAfter)
		}
		response.Private = private.encode()
	}
	return response, nil
}

func (s *server6) CloseEphemeralResource(ctx context.Context, req *tfprotov6.CloseEphemeralResourceRequest) (*tfprotov6.CloseEphemeralResourceResponse, error) {
	wrapped := unwrap(req.Private)
	private := wrapped.Within
	l, missing := s.find("close", wrapped)
	if missing != nil {
		return &tfprotov6.CloseEphemeralResourceResponse{Diagnostics: missing}, nil
	}
	if err := s.cause(l.plan.onClose, l.plan.name); err != nil {
		return nil, err
	}
	leave, refusal := s.settings.Load().backend.admit(ctx)
	if refusal == nil {
		defer leave()
		if l.closeCalls.Add(1) <= l.plan.closeFailures {
			refusal = failure("503 Service Unavailable")
		}
	}
	if refusal != nil {
		s.provider.record("refused", l.plan.name, private)
		return &tfprotov6.CloseEphemeralResourceResponse{Diagnostics: diagnostics(refusal)}, nil
	}
	return &tfprotov6.CloseEphemeralResourceResponse{Diagnostics: diagnostics(l.impl.Close(ctx, private))}, nil
}

func diagnostics(from hcl.Diagnostics) (to []*tfprotov6.Diagnostic) {
	for _, d := range from {
		severity := tfprotov6.DiagnosticSeverityError
		if d.Severity == hcl.DiagWarning {
			severity = tfprotov6.DiagnosticSeverityWarning
		}
		detail := d.Detail
		if extra, ok := hcl.DiagnosticExtra[*ephemeral.DiagnosticExtra](d); ok && extra.Final {
			detail += "\n" + wire.FinalMark
		}
		to = append(to, &tfprotov6.Diagnostic{Severity: severity, Summary: d.Summary, Detail: detail})
	}
	return to
}

package builtin

import (
	"context"
	"os"
	"path"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/tflease/tflease/internal/host/wire"
)

const protocolVersion = 6

// A server answers the calls of the provider protocol. It does without
// terraform-plugin-framework, which keeps a context for every call that it has
// ever served, and whose start-up every process of this binary would pay for.
//
// The provider has no arguments. Each block says where its lease comes from,
// which lets one block log in for another without a provider alias.
type server struct {
	resources map[string]resource

	mu      sync.Mutex
	running context.Context // ends with the next StopProvider
	stop    context.CancelFunc
}

// A resource is an ephemeral resource type.
type resource interface {
	describe() *wire.Schema
	validate(config *wire.DynamicValue) diagnostics
	open(ctx context.Context, config *wire.DynamicValue) *wire.OpenResponse
	renew(ctx context.Context, private []byte) *wire.RenewResponse
	close(ctx context.Context, private []byte) diagnostics
}

// newServer takes the function that writes a line to the provider's stderr.
func newServer(stderr func(line string)) *server {
	inherited := os.Environ()
	preferOpenBaoVariables()
	s := &server{resources: map[string]resource{
		"tflease_vault_secret": newResource(vaultSchema, newVaultType(inherited)),
		"tflease_command":      newResource(commandSchema, &commandType{inherited: inherited, stderr: stderr}),
	}}
	s.running, s.stop = context.WithCancel(context.Background())
	return s
}

func (s *server) register(to *grpc.Server) {
	to.RegisterService(&grpc.ServiceDesc{
		ServiceName: path.Dir(wire.Open.Path(protocolVersion))[1:],
		Methods: []grpc.MethodDesc{
			method(s, wire.GetSchema.String(), s.schemas),
			method(s, wire.ValidateProvider.String(), accept),
			method(s, wire.Configure.String(), accept),
			method(s, "GetFunctions", accept),
			method(s, "StopProvider", s.cancelCalls),
			method(s, wire.ValidateEphemeral.String(), s.validate),
			method(s, wire.Open.String(), s.open),
			method(s, wire.Renew.String(), s.renew),
			method(s, wire.Close.String(), s.close),
		},
	}, nil)
}

// method serves one call, which StopProvider can cancel.
func method[Request any, Response proto.Message](s *server, name string, serve func(context.Context, *Request) Response) grpc.MethodDesc {
	handle := func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		request := new(Request)
		if err := decode(request); err != nil {
			return nil, err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		s.mu.Lock()
		release := context.AfterFunc(s.running, cancel)
		s.mu.Unlock()
		defer release()
		return serve(ctx, request), nil
	}
	return grpc.MethodDesc{MethodName: name, Handler: handle}
}

func accept(context.Context, *wire.Empty) *wire.Empty { return &wire.Empty{} }

// cancelCalls cancels the calls in flight. Later ones are served as usual.
func (s *server) cancelCalls(context.Context, *wire.Empty) *wire.Empty {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	s.running, s.stop = context.WithCancel(context.Background())
	return &wire.Empty{}
}

func (s *server) schemas(context.Context, *wire.Empty) *wire.SchemaResponse {
	response := &wire.SchemaResponse{
		Provider:                 &wire.Schema{Block: &wire.Block{}},
		ServerCapabilities:       &wire.ServerCapabilities{GetProviderSchemaOptional: true},
		EphemeralResourceSchemas: map[string][]byte{},
	}
	for name, r := range s.resources {
		response.EphemeralResourceSchemas[name], _ = proto.Marshal(r.describe()) // These messages have no invalid form.
	}
	return response
}

func (s *server) validate(_ context.Context, request *wire.ConfigRequest) *wire.DiagnosticsResponse {
	r, diags := s.resource(request.GetTypeName())
	if r != nil {
		diags = r.validate(request.GetConfig())
	}
	return &wire.DiagnosticsResponse{Diagnostics: diags}
}

func (s *server) open(ctx context.Context, request *wire.ConfigRequest) *wire.OpenResponse {
	r, diags := s.resource(request.GetTypeName())
	if r == nil {
		return &wire.OpenResponse{Diagnostics: diags}
	}
	return r.open(ctx, request.GetConfig())
}

func (s *server) renew(ctx context.Context, request *wire.LeaseRequest) *wire.RenewResponse {
	r, diags := s.resource(request.GetTypeName())
	if r == nil {
		return &wire.RenewResponse{Diagnostics: diags}
	}
	return r.renew(ctx, request.GetPrivate())
}

func (s *server) close(ctx context.Context, request *wire.LeaseRequest) *wire.DiagnosticsResponse {
	r, diags := s.resource(request.GetTypeName())
	if r != nil {
		diags = r.close(ctx, request.GetPrivate())
	}
	return &wire.DiagnosticsResponse{Diagnostics: diags}
}

func (s *server) resource(name string) (resource, diagnostics) {
	if r, ok := s.resources[name]; ok {
		return r, nil
	}
	return nil, errorf("Unknown resource type", "This provider has no ephemeral resource type %q.", name).final()
}

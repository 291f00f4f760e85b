package provider

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/wire"
)

// stubs make the calls on Conn as generated code does.
type stubs struct{ fake }

func (s stubs) open(ctx context.Context, name, src string) (private []byte, err error) {
	config := mustPass(newConfiguration(mustPass(s.EphemeralResourceSchema("fake_lease")), leaseRequest(s.Provider, name, src).Config))
	var response wire.OpenResponse
	err = s.Conn().Invoke(ctx, wire.Open.Path(s.ProtocolVersion()), &wire.ConfigRequest{TypeName: "fake_lease", Config: config.encoded}, &response)
	return response.GetPrivate(), err
}

func (s stubs) renew(ctx context.Context, private []byte) []byte {
	var response wire.RenewResponse
	must(0, s.Conn().Invoke(ctx, wire.Renew.Path(s.ProtocolVersion()), &wire.LeaseRequest{TypeName: "fake_lease", Private: private}, &response))
	return response.GetPrivate()
}

// close returns the summaries of the diagnostics.
func (s stubs) close(ctx context.Context, private []byte) (summaries []string) {
	var response wire.DiagnosticsResponse
	must(0, s.Conn().Invoke(ctx, wire.Close.Path(s.ProtocolVersion()), &wire.LeaseRequest{TypeName: "fake_lease", Private: private}, &response))
	for _, d := range response.GetDiagnostics() {
		summaries = append(summaries, d.GetSummary())
	}
	return summaries
}

// Stop closes what the guardian would, so it shows what is on the books.
func TestLeasesOnConn(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		ctx := t.Context()
		s := stubs{startFake(t, protocol, WithStopTimeout(patience))}
		const rotates = "renew { rotate = true }"

		// A lease is known by its latest private data, and by that from its Open.
		latest := must(s.open(ctx, "by_latest", rotates))
		s.close(ctx, s.renew(ctx, s.renew(ctx, latest)))
		first := must(s.open(ctx, "by_first", rotates))
		s.renew(ctx, first)
		s.close(ctx, first)
		s.close(ctx, first) // It is passed on all the same.
		if got := s.close(ctx, []byte("unknown")); !slices.Equal(got, []string{"No such lease"}) {
			t.Errorf("the provider's answer came back as %q", got)
		}
		must(s.open(ctx, "refused", `open { outcome = "fail" }`))

		_, err := s.open(s.cancelAtGate(t, "cancelled"), "cancelled", slowOpen)
		if status.Code(err) != codes.Canceled {
			t.Fatalf("a cancelled Open returned %v", err)
		}
		s.await(t, "closed", "cancelled")

		s.lease(t, "named", "")
		s.renew(ctx, s.renew(ctx, must(s.open(ctx, "older", rotates+"\nclose { delay = \"10ms\" }"))))
		must(s.open(ctx, "newer", `close { delay = "50ms" }`))
		wantNone(t, s.Stop())
		wantClosedInOrder(t, s.journal, "by_latest", "by_first", "by_first", "cancelled", "newer", "older", "named")
		wantPrivates(t, s.journal, "closed", "older", "private-2")
	})
}

func TestFreshProcessOnConn(t *testing.T) {
	t.Parallel()
	s := stubs{startFake(t, 6)}
	private := must(s.open(t.Context(), "db", "portable = true\non_close = \"exit\""))
	err := s.Conn().Invoke(t.Context(), wire.Close.Path(6), &wire.LeaseRequest{TypeName: "fake_lease", Private: private}, &wire.Empty{})
	wantStatus(t, err, codes.Unavailable, "exit status 3")
	if got := s.close(t.Context(), private); !slices.Equal(got, []string{"Closed through a fresh process"}) {
		t.Errorf("Close gave %q", got)
	}
	wantPrivates(t, s.journal, "closed", "db", "private-0")
}

func wantStatus(t *testing.T, err error, code codes.Code, texts ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Fatalf("got %v, want the code %v", err, code)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("no %q in: %v", text, err)
		}
	}
}

// read makes a call that goes straight to the plugin.
func (s stubs) read(ctx context.Context, delay string) error {
	config := mustPass(newConfiguration(mustPass(s.DataSourceSchema("fake_echo")), cty.ObjectVal(members{"delay": cty.StringVal(delay)})))
	return s.Conn().Invoke(ctx, wire.ReadDataSource.Path(s.ProtocolVersion()), &wire.ReadRequest{TypeName: "fake_echo", Config: config.encoded}, &wire.ReadResponse{})
}

func TestCrashExplainsItselfOnConn(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		s := stubs{startFake(t, protocol)}
		read := make(chan error, 1)
		go func() { read <- s.read(t.Context(), "1h") }()
		s.await(t, "read", "echo")
		watch := must(grpc_health_v1.NewHealthClient(s.Conn()).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: "plugin"}))
		must(watch.Recv())

		_, err := s.open(t.Context(), "bomb", "open {\noutcome = \"panic\"\nmessage = \"kaboom\"\n}")
		_, streamErr := watch.Recv()
		for _, err := range []error{err, <-read, streamErr} {
			wantStatus(t, err, codes.Unavailable, "exit status 2", "panic: kaboom")
		}
		if err := s.read(t.Context(), "0s"); err != nil {
			t.Errorf("a later call failed: %v", err)
		}
		wantNone(t, s.Stop()) // The calls have told of the crash.
	})
}

func TestAdopt(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		s := stubs{startFake(t, protocol, WithStopTimeout(patience))}
		adopt := func(name, src string, dependsOn ...string) (OpenRequest, ephemeral.ResourceInstanceRegistration) {
			req, private := leaseRequest(s.Provider, name, "", dependsOn...), must(s.open(t.Context(), name, src))
			reg, diags := s.Adopt(req.Addr, private, req.DependsOn)
			wantNone(t, diags)
			_, diags = s.Adopt(req.Addr, private, nil)
			wantError(t, diags, ephemeral.FaultMisuse, "No such lease")
			return req, reg
		}
		// Without their dependencies, the last opened would close first.
		adopt("login", `close { delay = "50ms" }`, "tunnel")
		adopt("tunnel", "")
		adopt("refused", "close {\noutcome = \"fail\"\nfinal = true\n}")
		req, reg := adopt("tracked", "renew_after = \"1ms\"\nexpires_after = \"1h\"\nrenew {\nrotate = true\nfinal = true\n}")
		if reg.ExpiresAt.IsZero() {
			t.Error("it has no expiry")
		}
		tracker := ephemeral.NewResources()
		wantNone(t, tracker.RegisterInstance(t.Context(), req.Addr, reg))
		s.await(t, "renewed", "tracked")
		wantNone(t, tracker.Close(t.Context()))
		wantPrivates(t, s.journal, "closed", "tracked", "private-1")

		wantError(t, s.Stop(), ephemeral.FaultProvider, "ephemeral.fake_lease.refused: ")
		wantClosedInOrder(t, s.journal, "tracked", "login", "tunnel")
		wantPrivates(t, s.journal, "close", "refused", "private-0")
	})
}

func TestSchemaIsReadOnlyWhenNeeded(t *testing.T) {
	t.Parallel()
	f := startUnconfigured(t, 6, WithEnv("FAKE_PROVIDER_SCHEMA=required"))
	calls := func() int { return len(f.entries().Only("schema")) }
	must(0, f.Conn().Invoke(t.Context(), wire.GetSchema.Path(6), &wire.Empty{}, &wire.SchemaResponse{}))
	must(0, f.Conn().Invoke(t.Context(), wire.Interrupt.Path(6), &wire.Empty{}, &wire.Empty{}))
	if calls() != 1 {
		t.Errorf("a runtime's one schema call became %d", calls())
	}
	if f.ConfigSchema().Attributes["token"] == nil || len(f.EphemeralResourceTypes()) == 0 || calls() != 2 {
		t.Errorf("the schemas are wrong, or took %d calls", calls()-1)
	}
}

func TestStopTellsOfAnUnreadSchema(t *testing.T) {
	t.Parallel()
	f := startUnconfigured(t, 6)
	f.opts.Limits.Start = 0
	if types := f.DataSourceTypes(); len(types) > 0 {
		t.Fatalf("it has the types %q", types)
	}
	wantError(t, f.Stop(), ephemeral.FaultTimeout, "GetProviderSchema")
}

package provider

import (
	"context"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tflease/tflease/internal/host/wire"
)

// stubs make the calls on Conn as generated code does.
type stubs struct{ fake }

func (s stubs) open(ctx context.Context, name, src string) (private []byte, err error) {
	config := mustPass(s.ephemeralTypes.configuration("fake_lease", leaseRequest(s.Provider, name, src).Config))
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

		_, err := s.open(s.until(t, "opening", "cancelled"), "cancelled", `open { delay = "300ms" }`)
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
	s := stubs{startFake(t, 6, WithFreshProcess())}
	private := must(s.open(t.Context(), "db", "portable = true\non_close = \"exit\""))
	if got := s.close(t.Context(), private); !slices.Equal(got, []string{"Closed through a fresh process"}) {
		t.Errorf("Close gave %q", got)
	}
	wantPrivates(t, s.journal, "closed", "db", "private-0")
}

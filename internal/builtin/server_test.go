package builtin

import (
	"context"
	"testing"

	"github.com/tflease/tflease/internal/host/wire"
)

func TestStopProviderCancelsOnlyCallsInFlight(t *testing.T) {
	s := newHost(t, vaultSecret).server
	call := func(serve func(context.Context)) {
		handler := method(s, "Call", func(ctx context.Context, _ *wire.Empty) *wire.Empty {
			serve(ctx)
			return &wire.Empty{}
		}).Handler
		_, err := handler(nil, t.Context(), func(any) error { return nil }, nil)
		must(t, err)
	}
	call(func(ctx context.Context) {
		s.cancelCalls(ctx, nil)
		<-ctx.Done()
	})
	call(func(ctx context.Context) {
		if ctx.Err() != nil || s.running.Err() != nil {
			t.Error("a later call was cancelled too")
		}
	})
}

func TestUnknownTypeAndBadConfiguration(t *testing.T) {
	h := newHost(t, vaultSecret)
	opened := h.server.open(h.ctx, &wire.ConfigRequest{TypeName: vaultSecret, Config: &wire.DynamicValue{Msgpack: []byte{1}}})
	h.reply(opened.GetDiagnostics(), nil, nil).failsForGood("does not fit")
	h.typeName = "tflease_other"
	h.close(reply{}).failsForGood(`no ephemeral resource type "tflease_other"`)
}

package provider

import "testing"

// BenchmarkStartStop includes the start and exit of the guardian.
func BenchmarkStartStop(b *testing.B) {
	for b.Loop() {
		wantNone(b, mustPass(Start(b.Context(), self)).Stop())
	}
}

func BenchmarkOpenClose(b *testing.B) {
	f := startFake(b, 6, WithEnv("FAKE_PROVIDER_JOURNAL="))
	req := leaseRequest(f.Provider, "x", "")
	b.ReportAllocs()
	for b.Loop() {
		wantNone(b, mustPass(f.Open(b.Context(), req)).Impl.Close(b.Context(), nil))
	}
}

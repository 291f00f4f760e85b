package provider

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/host/cache"
)

func TestSchemaCache(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the plugin is a shell script")
	}
	t.Parallel()
	binary, dir := filepath.Join(t.TempDir(), "terraform-provider-fake"), filepath.Join(t.TempDir(), "cache")
	install := func() {
		// If another test forked now, its child would hold the file open, and it could not be run.
		syscall.ForkLock.RLock()
		err := os.WriteFile(binary, []byte("#!/bin/sh\nexec \"$FAKE_BINARY\"\n"), 0o700)
		syscall.ForkLock.RUnlock()
		must(0, err)
		eventually(t, "the binary to age", func() bool { return cache.Fingerprint(binary) != "" })
	}
	// run uses each kind of schema, and checks how often the provider was asked for them.
	run := func(when string, wantCalls, protocol int, setting string) {
		t.Helper()
		j := newJournal(t)
		p, diags := Start(t.Context(), binary, fakeEnv(protocol, j), WithEnv("FAKE_BINARY="+self, "FAKE_PROVIDER_SCHEMA="+setting), WithSchemaCache(dir))
		wantNone(t, diags)
		wantNone(t, p.Configure(t.Context(), cty.NilVal, nil))
		wantNone(t, p.ValidateEphemeralResource(t.Context(), "fake_lease", cty.NilVal, nil))
		mustPass(p.DecodeState(t.Context(), "fake_thing", 1, []byte("{}")))
		must(p.Functions(t.Context())["echo"].Call([]cty.Value{cty.True}))
		hasNestedAttributes := len(mustPass(p.EphemeralResourceSchema("fake_nested")).Attributes) > 0
		if hasNestedAttributes != (protocol == 6) || !slices.Contains(p.DataSourceTypes(), "fake_echo") {
			t.Errorf("%s: the schemas are wrong", when)
		}
		wantNone(t, p.Stop())
		if calls := len(j.entries().Only("schema")); calls != wantCalls {
			t.Errorf("%s: %d schema calls, want %d", when, calls, wantCalls)
		}
	}

	install()
	run("required", 1, 6, "required")
	if _, err := os.Stat(dir); err == nil {
		t.Error("a provider that requires the call was cached")
	}
	run("missing", 1, 6, "optional")
	run("cached", 0, 6, "optional")
	run("another protocol", 1, 5, "optional")
	run("cached on 5", 0, 5, "optional")
	for _, entry := range must(filepath.Glob(filepath.Join(dir, "*"))) {
		must(0, os.Truncate(entry, 100))
	}
	run("damaged", 1, 5, "optional")
	run("repaired", 0, 5, "optional")
	install()
	run("stale", 1, 5, "optional")
	dir = filepath.Join(binary, "cannot be made")
	run("unwritable", 1, 5, "optional")
}

package fakeprovider

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tflease/tflease/ephemeraltest"
	"github.com/tflease/tflease/renewal"
)

// TestMain lets the test binary be the plugin. Package provider tests that half.
func TestMain(m *testing.M) {
	if Requested() {
		Serve()
		return
	}
	m.Run()
}

func TestJournal(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	var p Provider
	p.SetJournal(file)
	ctx, fail := t.Context(), ephemeraltest.Step{Outcome: ephemeraltest.Fail}

	good, _ := p.Open(ctx, "two words", ephemeraltest.Step{}, ephemeraltest.Script{RenewAfter: time.Hour, Renew: []ephemeraltest.Step{{Rotate: true}}})
	next, _ := good.Impl.Renew(ctx, renewal.Request{Private: good.Private})
	_ = good.Impl.Close(ctx, next.Private)
	_, _ = p.Open(ctx, "refused", fail, ephemeraltest.Script{})
	stuck, _ := p.Open(ctx, "stuck", ephemeraltest.Step{}, ephemeraltest.Script{Close: fail})
	_ = stuck.Impl.Close(ctx, stuck.Private)
	if _, err := file.WriteString("half a li"); err != nil || file.Close() != nil {
		t.Fatal("cannot finish the journal", err)
	}

	got, err := ReadJournal(path)
	pid := os.Getpid()
	want := Journal{
		{"opening", "two_words", "", pid},
		{"open", "two_words", "1:private-0", pid},
		{"renew", "two_words", "1:private-0", pid},
		{"renewed", "two_words", "1:private-1", pid},
		{"close", "two_words", "1:private-1", pid},
		{"closed", "two_words", "1:private-1", pid},
		{"opening", "refused", "", pid},
		{"opening", "stuck", "", pid},
		{"open", "stuck", "2:private-0", pid},
		{"close", "stuck", "2:private-0", pid},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("journal = %v, %v", got, err)
	}
	if open := got.Unclosed(); !slices.Equal(open, want[8:9]) {
		t.Errorf("unclosed = %v", open)
	}
}

package wire

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/zclconf/go-cty/cty"
)

func TestFinalMark(t *testing.T) {
	for _, test := range []struct {
		severity     Diagnostic_Severity
		detail, want string
		final        bool
	}{
		{Diagnostic_ERROR, "Gone.\n" + FinalMark, "Gone.", true},
		{Diagnostic_ERROR, "Gone.\r\n\r\n" + FinalMark + "\r\n", "Gone.", true},
		{Diagnostic_ERROR, FinalMark, "", true},
		{Diagnostic_ERROR, "It said " + FinalMark, "It said " + FinalMark, false},
		{Diagnostic_ERROR, FinalMark + "\nGone.", FinalMark + "\nGone.", false},
		{Diagnostic_WARNING, "Mind.\n" + FinalMark, "Mind.", false},
	} {
		got := Diagnostics([]*Diagnostic{{Severity: test.severity, Detail: test.detail}}, func(_ cty.Path, final bool) any { return final })[0]
		if got.Detail != test.want || got.Extra != test.final {
			t.Errorf("%q gives %q, final = %v", test.detail, got.Detail, got.Extra)
		}
	}
}

func TestReadTerms(t *testing.T) {
	private, err := json.Marshal(map[string][]byte{
		ExpiresAtKey: []byte(`"soon"`), ReplaceAtKey: []byte(`"2030-01-02T03:04:05Z"`), LeaseIDKey: []byte(`"db/1"`),
	})
	got, malformed := ReadTerms(private)
	want := Terms{ReplaceAt: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), ID: "db/1"}
	if err != nil || got != want || !slices.Equal(malformed, []string{ExpiresAtKey}) {
		t.Errorf("got %v, with %q malformed: %v", got, malformed, err)
	}
}

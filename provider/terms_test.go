package provider

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"
)

func TestExpiry(t *testing.T) {
	told := func(value string) string {
		return `{"other":"MQ==","tflease_expires_at":"` + base64.StdEncoding.EncodeToString([]byte(value)) + `"}`
	}
	for _, test := range []struct {
		private string
		want    time.Time
		warns   bool
	}{
		{private: told(`"2030-01-02T04:04:05.5+01:00"`), want: time.Date(2030, 1, 2, 3, 4, 5, 5e8, time.UTC)},
		{private: ""},
		{private: "\xff tflease_expires_at"},
		{private: `{"nested":{"tflease_expires_at":1}}`},
		{private: `{"tflease_expires_at":null}`},
		{private: told("null")},
		{private: told(`"hunter2"`), warns: true},
		{private: told("1893553445"), warns: true},
		{private: `{"tflease_expires_at":"2030-01-02T03:04:05Z"}`, warns: true},
	} {
		terms, diags := new(Provider).terms([]byte(test.private))
		got := terms.ExpiresAt
		if !got.Equal(test.want) || (len(diags) > 0) != test.warns || diags.HasErrors() || strings.Contains(render(diags), "hunter2") {
			t.Errorf("%q gives %v and %s", test.private, got, render(diags))
		}
	}
}

package confine

import (
	"fmt"
	"testing"
)

func TestRedact(t *testing.T) {
	const url, private = "postgres://v-app-1234:HUNTER2PASS@db/x", `{"user":"v-app-1234","token":"hvs.HUNTER2"}`
	for text, want := range map[string]string{
		"cannot reach " + url + " now":       "cannot reach (redacted)(redacted):(redacted)(redacted) now",
		"bad credential hvs.HUNTER2":         "bad credential (redacted)",
		fmt.Sprintf("%#v", []byte(private)):  "(redacted)",
		fmt.Sprintf("<%x>", []byte(private)): "<(redacted)>",
		"pin 4711, id 7":                     "pin (redacted), id 7",
		"nil map":                            "nil map",
	} {
		// In two passes, as the private data and the value are known in two places.
		if got := Redact(Redact(text, private), url, "4711", "7"); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

package confine

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func TestCallReportsEachEndOnce(t *testing.T) {
	for _, c := range []struct {
		name, want string
		f          func()
	}{
		{"return", "returned <nil>", func() {}},
		{"panic", "returned panicked in confine.TestCall", func() { panic("x") }},
		{"Goexit", "exiting called runtime.Goexit in confine.TestCall", func() { runtime.Goexit() }},
		{"panic during Goexit", "exiting panicked in confine.TestCall", func() {
			defer func() { panic("x") }()
			runtime.Goexit()
		}},
		{"Goexit during panic", "exiting ", func() {
			defer runtime.Goexit()
			panic("x")
		}},
	} {
		var ends []string
		done := make(chan struct{})
		go func() {
			defer close(done)
			crash := Call(c.f, func(crash *Crash) { ends = append(ends, fmt.Sprint("exiting ", crash)) })
			ends = append(ends, fmt.Sprint("returned ", crash))
		}()
		<-done
		if len(ends) != 1 || !strings.HasPrefix(ends[0], c.want) {
			t.Errorf("%s: %q, want one that begins %q", c.name, ends, c.want)
		}
	}
}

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

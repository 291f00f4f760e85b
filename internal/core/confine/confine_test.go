package confine

import (
	"fmt"
	"runtime"
	"slices"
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

func redact(text string, secrets ...string) string {
	var all [][]byte
	for _, secret := range secrets {
		all = append(all, []byte(secret))
	}
	text, _ = new(Redactor).Redact(text, slices.Values(all))
	return text
}

func TestRedactorRefusesOnceItsBudgetIsSpent(t *testing.T) {
	var r Redactor
	secret := slices.Values([][]byte{make([]byte, budget*2/3)})
	if text, ok := r.Redact("first", secret); text != "first" || !ok {
		t.Errorf("within the budget: %q, %v", text, ok)
	}
	if text, ok := r.Redact("second", secret); text != "" || ok {
		t.Errorf("past the budget: %q, %v", text, ok)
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
		if got := redact(redact(text, private), url, "4711", "7"); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

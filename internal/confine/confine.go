// Package confine keeps a panic or runtime.Goexit in user code from going further.
package confine

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"path"
	"runtime"
	"strconv"
	"strings"
)

// A Crash describes a call that did not return.
type Crash struct {
	// Text is the panic's message, or its type if it has none: another value
	// could be a secret. It is empty for runtime.Goexit.
	Text string
	// Site is the function, file and line. A whole stack would show arguments.
	Site string
	// Exited is set for runtime.Goexit.
	Exited bool
}

func (c *Crash) Error() string {
	if c.Exited {
		return "called runtime.Goexit in " + c.Site
	}
	return "panicked in " + c.Site + ": " + c.Text
}

// Call runs f and returns nil, or the Crash if f panics. runtime.Goexit cannot
// be stopped: Call then hands the Crash to exiting, and does not return.
func Call(f func(), exiting func(*Crash)) (crash *Crash) {
	returned := false
	defer func() {
		if returned {
			return
		}
		switch v := recover().(type) {
		case nil:
			exiting(&Crash{Site: site(), Exited: true})
		case string, error, fmt.Stringer:
			crash = &Crash{Text: fmt.Sprint(v), Site: site()}
		default:
			crash = &Crash{Text: fmt.Sprintf("a value of type %T", v), Site: site()}
		}
	}()
	f()
	returned = true
	return nil
}

// site names the innermost frame outside the runtime, from a deferred function.
func site() string {
	var pcs [16]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(3, pcs[:])])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/") {
			return fmt.Sprintf("%s (%s:%d)", path.Base(frame.Function), path.Base(frame.File), frame.Line)
		}
	}
}

// Redact removes a secret from a panic's message, in the forms that Go code
// commonly prints one in. Fewer than four bytes would match by chance.
func Redact(text string, secret []byte) string {
	if len(secret) < 4 {
		return text
	}
	quoted := strconv.Quote(string(secret))
	for _, form := range []string{
		string(secret), quoted[1 : len(quoted)-1], fmt.Sprintf("%d", secret),
		hex.EncodeToString(secret), base64.StdEncoding.EncodeToString(secret),
	} {
		text = strings.ReplaceAll(text, form, "(redacted)")
	}
	return text
}

// Package confine keeps a panic or runtime.Goexit in user code from going further.
package confine

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"path"
	"runtime"
	"slices"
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
	// What was recovered does not tell: a panic in a deferred function hides a
	// Goexit, which then goes on.
	survived := false
	defer func() {
		if !survived {
			exiting(crash)
		}
	}()
	catch(f, &crash)
	survived = true
	return crash
}

// catch runs f, and sets crash unless f returns.
func catch(f func(), crash **Crash) {
	returned := false
	defer func() {
		if returned {
			return
		}
		switch v := recover().(type) {
		case nil:
			*crash = &Crash{Site: site(), Exited: true}
		case string, error, fmt.Stringer:
			*crash = &Crash{Text: fmt.Sprintf("%.1000s", v), Site: site()}
		default:
			*crash = &Crash{Text: fmt.Sprintf("a value of type %T", v), Site: site()}
		}
	}()
	f()
	returned = true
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

// Redact removes from a panic's message every stretch of six bytes that also
// stands in a secret, as text or in a form that Go code commonly prints bytes
// in. Whole matches would miss one field of a JSON secret. A shorter secret is
// matched whole, unless it is so short that it would match by chance.
func Redact(text string, secrets ...string) string {
	const stretch, shortest = 6, 4
	hidden := make([]bool, len(text))
	for _, secret := range secrets {
		if len(secret) < shortest {
			continue
		}
		raw, quoted := []byte(secret), strconv.Quote(secret)
		for _, form := range []string{
			secret, quoted[1 : len(quoted)-1], fmt.Sprintf("%d", raw), fmt.Sprintf("%#v", raw),
			hex.EncodeToString(raw), base64.StdEncoding.EncodeToString(raw),
		} {
			n := min(len(form), stretch)
			for i := range len(text) - n + 1 {
				if strings.Contains(form, text[i:i+n]) {
					copy(hidden[i:], slices.Repeat([]bool{true}, n))
				}
			}
		}
	}
	var out strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString("(redacted)")
		}
	}
	return strings.ToValidUTF8(out.String(), "")
}

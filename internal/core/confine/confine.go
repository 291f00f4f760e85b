// Package confine keeps a panic or runtime.Goexit in user code from going further.
package confine

import (
	"fmt"
	"path"
	"runtime"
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

// WithoutText returns a copy that is safe to show whatever the message holds.
func (c *Crash) WithoutText() *Crash { return &Crash{Text: Withheld, Site: c.Site, Exited: c.Exited} }

// Call runs f and returns nil, or the Crash if f panics. runtime.Goexit cannot
// be stopped: Call then hands the Crash to exiting, and does not return.
func Call(f func(), exiting func(*Crash)) (crash *Crash) {
	// Only getting past catch proves that the goroutine goes on: if a deferred
	// function panics during a Goexit, catch recovers a panic and still exits.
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

package guardian

import (
	"errors"
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"google.golang.org/grpc/status"

	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/host/wire"
)

// ErrStopped is the error of a call to a plugin that has been told to stop.
var ErrStopped = errors.New("the provider has been stopped")

// A Crash is the end of a plugin's process that nobody asked for.
type Crash struct {
	What      string // the rest of a sentence about the provider: "ended unexpectedly (exit status 2)"
	LastWords string // its panic text, if any

	Shutdown     bool // a SIGTERM to every process of the run ended it, which is no fault
	GuardianLost bool
}

func (c *Crash) Error() string {
	if c.LastWords != "" {
		return "the provider " + c.What + ": " + c.LastWords
	}
	return "the provider " + c.What
}

// A RestartError says why a fresh process could not take the place of a dead
// one. The call was not sent.
type RestartError struct{ Cause string }

func (e *RestartError) Error() string {
	return "the provider had ended, and a fresh process failed: " + e.Cause
}

// failed returns the result of a call that got no answer.
func failed(err error) result {
	if crash, ok := errors.AsType[*Crash](err); ok {
		return result{Failure: &failure{Kind: processCrashed, Crash: crash}}
	}
	if restart, ok := errors.AsType[*RestartError](err); ok {
		return result{Failure: &failure{Kind: restartFailed, Text: restart.Cause}}
	}
	if errors.Is(err, ErrStopped) {
		return result{Failure: &failure{Kind: pluginStopped}}
	}
	s, ok := status.FromError(err)
	if !ok {
		s = status.FromContextError(err)
	}
	return result{Failure: &failure{Code: s.Code(), Text: s.Message()}}
}

// err undoes [failed]. It returns nil if f is nil.
func (f *failure) err() error {
	switch {
	case f == nil:
		return nil
	case f.Kind == processCrashed:
		return f.Crash
	case f.Kind == restartFailed:
		return &RestartError{Cause: f.Text}
	case f.Kind == pluginStopped:
		return ErrStopped
	}
	return status.Error(f.Code, f.Text)
}

// A finalError is one that another call cannot make good.
type finalError struct{ error }

func (e finalError) Unwrap() []error { return []error{e.error, closer.ErrFinal} }

// callError returns why a Configure or Close failed, or nil if it did not.
func callError(response []byte, err error) error {
	if errors.Is(err, ErrStopped) {
		return finalError{err}
	} else if err != nil {
		return err
	}
	var decoded wire.DiagnosticsResponse
	if err := wire.Unmarshal(response, &decoded); err != nil {
		return fmt.Errorf("its answer cannot be decoded: %w", err)
	}
	return diagnosticsError(decoded.GetDiagnostics())
}

// diagnosticsError joins the errors among a provider's diagnostics. It wraps
// [closer.ErrFinal] if one of them is final.
func diagnosticsError(diags []*wire.Diagnostic) error {
	var errs []error
	for _, d := range wire.Diagnostics(diags, func(_ cty.Path, final bool) any { return final }) {
		if d.Severity != hcl.DiagError {
			continue
		}
		err := errors.New(d.Summary)
		if d.Detail != "" {
			err = errors.New(d.Summary + ": " + d.Detail)
		}
		if d.Extra == true {
			err = finalError{err}
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

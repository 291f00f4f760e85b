package renewal

import "github.com/tflease/tflease/internal/core/fault"

// DiagnosticExtra is, as a pointer, the Extra of every diagnostic that this
// package or the tracker in package ephemeral returns. Read it with
// hcl.DiagnosticExtra. Its fields are:
//
//	Kind    FaultKind // where the diagnostic came from
//	Final   bool      // another call cannot make this error good, so none is made
//	Path    cty.Path  // the attribute of the configuration that is at fault, if any
//	Count   int       // how many occurrences the diagnostic stands for
//	Wrapped any       // the Extra that your call gave, which hcl.DiagnosticExtra also finds
//
//	Addr   addrs.AbsResourceInstance // the instance; this package leaves it zero
//	Detail string                    // the diagnostic's Detail, without the address and the count
//
// Your own diagnostics may carry one too, to set Final, Path or Kind:
//
//	Extra: &renewal.DiagnosticExtra{Final: true}
type DiagnosticExtra = fault.Extra

// FaultKind says where a diagnostic came from. It prints in lower case, as in "timeout".
type FaultKind = fault.Kind

// The kinds of fault.
const (
	FaultProvider  = fault.Provider  // Renew, Reopen or Close returned it
	FaultTimeout   = fault.Timeout   // a call overran
	FaultPanic     = fault.Panic     // a call panicked or called runtime.Goexit
	FaultCancelled = fault.Cancelled // a context was cancelled
	FaultExpired   = fault.Expired   // ExpiresAt passed
	FaultMisuse    = fault.Misuse    // the tracker refused a request
)

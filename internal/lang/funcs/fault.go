package funcs

import (
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty/function"
)

// A fault is an error in two parts, so that its cause can be given even when an
// argument is secret. The text of any other error is assumed to quote arguments.
type fault struct {
	arg    int    // the argument to blame, or noArg
	cause  string // never quotes an argument
	detail string // may quote one
	// unsupported says that Terraform might have succeeded, so try and can must
	// not catch the error.
	unsupported bool
}

const noArg = -1

func faultf(arg int, format string, a ...any) *fault {
	return &fault{arg: arg, cause: fmt.Sprintf(format, a...)}
}

// unsupportedf blames no argument, since cty's error for one hides what it wraps.
func unsupportedf(format string, a ...any) *fault {
	return &fault{arg: noArg, cause: fmt.Sprintf(format, a...), unsupported: true}
}

// quoting adds a detail that is shown only if no argument is marked.
func (f *fault) quoting(format string, a ...any) *fault {
	f.detail = fmt.Sprintf(format, a...)
	return f
}

func (f *fault) Error() string {
	if f.cause == "" || f.detail == "" {
		return f.cause + f.detail
	}
	return f.cause + ": " + f.detail
}

// clause turns a sentence into a part of the one that HCL makes of an error.
func clause(sentence string) string { return strings.TrimSuffix(sentence, ".") }

// asFault sorts an error's text into cause and detail.
func asFault(err error) fault {
	if f, ok := errors.AsType[*fault](err); ok {
		return *f
	}
	if diags, ok := errors.AsType[hcl.Diagnostics](err); ok && len(diags) > 0 {
		return *unsupportedf("the provider did not answer").quoting("%s: %s", diags[0].Summary, clause(diags[0].Detail))
	}
	if argErr, ok := errors.AsType[function.ArgError](err); ok {
		return fault{arg: argErr.Index, detail: err.Error()}
	}
	// The libraries leave some bad input, such as a null element, to a panic.
	if panicErr, ok := errors.AsType[function.PanicError](err); ok {
		if _, nan := panicErr.Value.(big.ErrNaN); nan {
			return *faultf(noArg, "the result is not a number")
		}
		return *faultf(noArg, "the function is not defined for these arguments").quoting("%v", panicErr.Value)
	}
	return fault{arg: noArg, detail: err.Error()}
}

// presentable turns err into what the user may see.
func presentable(err error, secret bool) error {
	f := asFault(err)
	if secret {
		f.detail = ""
		if f.cause == "" {
			f.cause = "the reason is not shown, because it could reveal a sensitive or ephemeral value"
		}
	}
	if f.arg == noArg {
		return &f
	}
	return function.NewArgError(f.arg, &f)
}

// sourceFault reports the first error in a text of HCL, which what names. A
// summary is fixed text, but a detail may quote a value.
func sourceFault(what string, diags hcl.Diagnostics) error {
	if f := firstUnsupported(diags); f != nil {
		return f // as it is, and not inside a message from each template on the way
	}
	for _, d := range diags {
		switch {
		case d.Severity != hcl.DiagError:
		case d.Subject == nil:
			return faultf(noArg, "%s", d.Summary).quoting("%s", d.Detail)
		default:
			return faultf(noArg, "%s on line %d of the %s", d.Summary, d.Subject.Start.Line, what).quoting("%s: %s", d.Subject, d.Detail)
		}
	}
	return nil
}

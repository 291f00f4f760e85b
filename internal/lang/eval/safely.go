package eval

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/funcs"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// abort is a panic that ends an evaluation with the errors that it holds.
type abort hcl.Diagnostics

// interruptibly evaluates until the scope is stopped. HCL's evaluator cannot be
// interrupted, so it is then left to run on, and its result is dropped.
func (s scope) interruptibly(at hcl.Range, evaluate func() (cty.Value, hcl.Diagnostics)) (cty.Value, hcl.Diagnostics) {
	var val cty.Value
	var diags hcl.Diagnostics
	done := make(chan struct{})
	go func() {
		defer close(done)
		val, diags = s.safely(at, evaluate)
	}()
	select {
	case <-done:
		return val, diags
	case <-s.stop:
		return cty.DynamicVal, Placed(Cancelled(), at)
	}
}

// safely evaluates, and takes from the errors whatever could show a secret.
func (s scope) safely(at hcl.Range, evaluate func() (cty.Value, hcl.Diagnostics)) (val cty.Value, diags hcl.Diagnostics) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case abort:
			val, diags = cty.DynamicVal, hcl.Diagnostics(r)
		default: // what cty panics with can quote a value
			val, diags = cty.DynamicVal, diag.Errorf(&at, "Cannot evaluate expression",
				"HCL's evaluator gave up here. It does so on arithmetic that has no result.")
		}
	}()
	val, diags = evaluate()
	// A for expression or a dynamic block repeats its errors for each element.
	diags = diags[:min(len(diags), maxErrors)]
	for i, d := range diags {
		safe := *d
		safe.Expression, safe.EvalContext, safe.Extra = nil, nil, nil
		switch {
		case d.Summary == "Call to unknown function":
			if call, ok := d.Expression.(*hclsyntax.FunctionCallExpr); ok {
				safe.Detail = s.unknownFunction(call.Name)
			}
		// An error about the form of a body quotes only the source. The two
		// exceptions can quote a block's label or a key, which may be computed.
		case d.Expression == nil && !strings.HasPrefix(d.Summary, "Unconvertable") && !strings.HasPrefix(d.Summary, "Duplicate"):
		case d.Summary == "Operation failed" && strings.Contains(d.Detail, "panic in function"): // with a stack trace
			safe.Detail = "The operation is not defined for these operands."
		case s.involvesSecret(d.Subject):
			if detail, refused := funcs.Refusal(d); refused {
				safe.Detail = s.secrets.Scrub(detail)
			} else {
				safe.Detail = redact.Evaluation(d)
			}
		default:
			safe.Detail = s.secrets.Scrub(d.Detail)
		}
		safe.Detail += nestedDataHint(d)
		diags[i] = &safe
	}
	return val, diags
}

func (s scope) unknownFunction(name string) string {
	return `There is no function named "` + name + `".` + diag.DidYouMean(name, sortedKeys(s.graph.globals.Functions))
}

// involvesSecret reports whether the outermost expression at a place uses a
// marked value. The part that failed is not enough to look at: iteration takes
// the marks off elements, and a function's error may quote any argument.
func (s scope) involvesSecret(at *hcl.Range) bool {
	here := slices.DeleteFunc(slices.Clone(s.exprs), func(expr config.Expression) bool {
		return at == nil || !expr.Range().Overlaps(*at)
	})
	if len(here) == 0 || slices.ContainsFunc(here, func(expr config.Expression) bool { return len(expr.Iterators) > 0 }) {
		here = s.exprs
	}
	for _, expr := range here {
		// The function sensitive marks a value that no reference led to.
		if file := s.graph.root.Sources[expr.Range().Filename]; file != nil && bytes.Contains(expr.Range().SliceBytes(file.Bytes), []byte("sensitive")) {
			return true
		}
		for _, t := range expr.Variables() {
			// If the reference fails, look at the longest start of it that works.
			for ; len(t) > 0; t = t[:len(t)-1] {
				if val, diags := t.TraverseAbs(s.ctx); !diags.HasErrors() {
					if val.ContainsMarked() {
						return true
					}
					break
				}
			}
		}
	}
	return false
}

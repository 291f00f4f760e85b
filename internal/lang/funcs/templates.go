package funcs

import (
	"maps"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/lang/syntax"
)

const (
	maxTemplateDepth = 32
	maxTemplates     = 10_000 // rendered for one outermost call
)

var errRecursion = faultf(noArg, "templates call each other deeper than the limit of %d levels", maxTemplateDepth)

// templates makes templatefile and templatestring, for the configuration or for
// the inside of a template.
type templates struct {
	dir    folder
	others map[string]function.Function
	depth  int
	spent  *work // nil outside a template
}

// work is what an outermost call has used, all its loops and inner templates
// included. Past a limit they do no more, whatever try makes of the error.
type work struct {
	templates int
	budget    syntax.Budget
}

func (w *work) over() error {
	if w.templates > maxTemplates {
		return faultf(noArg, "templates call each other more than the limit of %d times", maxTemplates)
	}
	if reason := w.budget.Exceeded(); reason != "" {
		return faultf(noArg, "the template %s", reason)
	}
	return nil
}

// table returns the other functions and these two.
func (t templates) table() map[string]function.Function {
	table := t.functions()
	maps.Copy(table, t.others)
	return table
}

func (t templates) functions() map[string]function.Function {
	build := func(first string, load func(arg string) (name, src string, err error)) function.Function {
		params := append(stringParams(first), function.Parameter{Name: "vars", Type: cty.DynamicPseudoType})
		return guard(dynamicFunc(params, nil, func(args []cty.Value) (cty.Value, error) {
			name, src, err := load(args[0].AsString())
			if err != nil {
				return cty.NilVal, err
			}
			return t.render(name, src, args[1])
		}))
	}
	return withCoreNames(map[string]function.Function{
		"templatefile": build("path", func(path string) (string, string, error) {
			src, err := t.dir.text([]string{path})
			return path, src, err
		}),
		"templatestring": build("template", func(src string) (string, string, error) {
			return "template", src, nil
		}),
	})
}

func (t templates) render(name, src string, vars cty.Value) (cty.Value, error) {
	if ty := vars.Type(); !ty.IsMapType() && !ty.IsObjectType() {
		return cty.NilVal, faultf(1, "must be a map or an object")
	}
	if t.spent == nil {
		t.spent = &work{budget: syntax.Budget{MaxSteps: maxValues}}
	}
	// This one does not end the work. HCL evaluates both branches of a condition,
	// so a sound recursion gets here too, in a branch whose error is dropped.
	if t.depth++; t.depth > maxTemplateDepth {
		return cty.NilVal, errRecursion
	}
	t.spent.templates++
	if err := t.spent.over(); err != nil {
		return cty.NilVal, err
	}

	expr, err := parseTemplate(name, src)
	if err != nil {
		return cty.NilVal, err
	}
	ctx := (&hcl.EvalContext{Functions: t.others}).NewChild()
	ctx.Functions = t.functions()
	ctx.Variables = vars.AsValueMap()
	for name := range ctx.Variables {
		if !hclsyntax.ValidIdentifier(name) {
			return cty.NilVal, faultf(1, "a key is not a valid variable name").quoting("%q", name)
		}
	}
	for _, ref := range expr.Variables() {
		if _, ok := ctx.Variables[ref.RootName()]; !ok {
			return cty.NilVal, faultf(1, "lacks a variable that line %d of the template uses", ref.SourceRange().Start.Line).
				quoting("%q, at %s", ref.RootName(), ref.SourceRange())
		}
	}
	t.spent.budget.Meter(expr)
	val, diags := expr.Value(ctx)
	if err := t.spent.over(); err != nil {
		return cty.NilVal, err
	}
	return val, templateFault(diags)
}

func parseTemplate(name, src string) (hclsyntax.Expression, error) {
	if len(src) > maxSource {
		return nil, faultf(0, "the template is over the limit of %d MiB", maxSource>>20)
	}
	if err := templateFault(syntax.CheckTemplate([]byte(src), name, hcl.InitialPos)); err != nil {
		return nil, err
	}
	expr, diags := hclsyntax.ParseTemplate([]byte(src), name, hcl.InitialPos)
	return expr, templateFault(diags)
}

// templateFault reports the first error. A summary is fixed text, but a detail may quote a value.
func templateFault(diags hcl.Diagnostics) error {
	for _, d := range diags {
		switch {
		case d.Severity != hcl.DiagError:
		case strings.Contains(d.Detail, errRecursion.cause):
			return errRecursion // once, and not inside a message from each level
		case d.Subject == nil:
			return faultf(noArg, "%s", d.Summary).quoting("%s", d.Detail)
		default:
			return faultf(noArg, "%s on line %d of the template", d.Summary, d.Subject.Start.Line).quoting("%s: %s", d.Subject, d.Detail)
		}
	}
	return nil
}

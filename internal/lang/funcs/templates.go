package funcs

import (
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/lang/syntax"
)

const maxTemplateDepth = 32

// Templates gives templatefile and templatestring for one module, to lay over
// [Library.Table]. Their templates may also call the functions of providers, which resolve
// is asked for when a template is rendered.
func (lib Library) Templates(resolve func(ProviderCall) (function.Function, error)) map[string]function.Function {
	dir := lib.folder()
	others := sync.OnceValue(func() map[string]function.Function { return withCoreNames(plainFunctions(dir)) })
	return templates{dir: dir, others: others, resolve: resolve}.functions()
}

// templates makes templatefile and templatestring, for the configuration or for
// the inside of a template.
type templates struct {
	dir     folder
	others  func() map[string]function.Function
	resolve func(ProviderCall) (function.Function, error) // may be nil
	depth   int
	spent   *work // nil outside a template
}

// work is what an outermost call has used, all its loops and inner templates
// included.
type work struct {
	templates int
	budget    syntax.Budget
}

// checkWork refuses to go on past a limit.
func (t templates) checkWork() error {
	if t.spent.templates > t.dir.templates {
		return unsupportedf("templates call each other more than the limit of %d times", t.dir.templates)
	}
	if reason := t.spent.budget.Exceeded(); reason != "" {
		return unsupportedf("the template %s", reason)
	}
	return nil
}

func (t templates) functions() map[string]function.Function {
	build := func(first string, load func(arg string) (name, src string, err error)) function.Function {
		params := append(stringParams(first), function.Parameter{Name: "vars", Type: cty.DynamicPseudoType})
		return t.dir.guard(dynamicFunc(params, nil, func(args []cty.Value) (cty.Value, error) {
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
		t.spent = &work{budget: t.dir.templateWork}
	}
	// This error does not end the outermost call's work. HCL evaluates both branches
	// of a condition, so a finite recursion gets here too, in a branch whose error
	// is dropped.
	t.depth++
	if t.depth > maxTemplateDepth {
		return cty.NilVal, unsupportedf("templates call each other deeper than the limit of %d levels", maxTemplateDepth)
	}
	t.spent.templates++
	if err := t.checkWork(); err != nil {
		return cty.NilVal, err
	}

	expr, err := t.parse(name, src)
	if err != nil {
		return cty.NilVal, err
	}
	expr, _ = t.spent.budget.Meter(expr)
	ctx := (&hcl.EvalContext{Functions: t.others()}).NewChild()
	ctx.Functions = t.functions()
	t.addProviderFunctions(ctx.Functions, expr)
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
	val, diags := expr.Value(ctx)
	if err := t.checkWork(); err != nil {
		return cty.NilVal, err
	}
	return val, sourceFault("template", diags)
}

func (t templates) parse(name, src string) (hclsyntax.Expression, error) {
	if err := t.dir.fitsSource("template", src); err != nil {
		return nil, err
	}
	if err := sourceFault("template", syntax.CheckTemplate([]byte(src), name, hcl.InitialPos)); err != nil {
		return nil, err
	}
	expr, diags := hclsyntax.ParseTemplate([]byte(src), name, hcl.InitialPos)
	return expr, sourceFault("template", diags)
}

// addProviderFunctions adds those that a template calls. One that cannot be had
// fails only if the template gets to the call.
func (t templates) addProviderFunctions(table map[string]function.Function, template hcl.Expression) {
	if t.resolve == nil {
		return
	}
	for _, call := range ProviderCalls(template) {
		f, err := t.resolve(call)
		if err != nil {
			f = dynamicFunc(nil, new(anyValue("argument")), func([]cty.Value) (cty.Value, error) {
				return cty.NilVal, unsupportedf("the template calls a provider's function that is not available").quoting("%s", clause(err.Error()))
			})
		}
		table[call.Name] = f
	}
}

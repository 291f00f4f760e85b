package syntax

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// cacheName is the variable that holds a context's cache. No expression can
// spell it.
const cacheName = "(cache)"

var cacheType = cty.Capsule("cache", reflect.TypeFor[cache]())

// cache holds the values of expressions in one context.
type cache struct {
	values sync.Map // *cached -> cty.Value
	shared *Shared  // may be nil
}

// Shared is a cache for several contexts, such as those of one block in each
// instance of its module. It is safe for concurrent use.
type Shared struct {
	alike   func(ref hcl.Traversal) bool
	values  sync.Map // *cached -> cty.Value
	decided sync.Map // *cached -> bool: whether its value belongs here
}

// NewShared makes a cache for contexts that have the same functions. alike reports
// whether a reference has the same value in all of them.
func NewShared(alike func(ref hcl.Traversal) bool) *Shared { return &Shared{alike: alike} }

// suits reports whether expr has the same value in all the contexts.
func (s *Shared) suits(expr *cached) bool {
	suits, ok := s.decided.Load(expr)
	if !ok {
		suits = !slices.ContainsFunc(expr.Variables(), func(ref hcl.Traversal) bool { return !s.alike(ref) })
		s.decided.Store(expr, suits)
	}
	return suits.(bool)
}

// WithCache gives a child of ctx for the instances of one block. In it and below
// it, a splat, a for expression or a call that uses only the names of ctx is
// evaluated once, and not once for each instance. The values in ctx must not
// change. It is safe for concurrent use.
//
// If shared is not nil, what is alike in all of its contexts is evaluated once
// for them all.
func WithCache(ctx *hcl.EvalContext, shared *Shared) *hcl.EvalContext {
	child := ctx.NewChild()
	child.Variables = map[string]cty.Value{cacheName: cty.CapsuleVal(cacheType, &cache{shared: shared})}
	return child
}

// cached is an expression whose cost may grow with the values that it uses.
type cached struct {
	*hclsyntax.ParenthesesExpr
	budget *Budget
	// names are those that it refers to. ok says that they alone decide its value.
	names func() (names []string, ok bool)
}

// addCaching gives expr, which it changes, the use of a context's cache.
func addCaching(expr hclsyntax.Expression, budget *Budget) hclsyntax.Expression {
	places := []*hclsyntax.Expression{&expr}
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		places = append(places, operands(node)...)
		return nil
	})
	for _, place := range places {
		switch inner := *place; inner.(type) {
		case *hclsyntax.SplatExpr, *hclsyntax.ForExpr, *hclsyntax.FunctionCallExpr:
			*place = &cached{Enclose(inner), budget, sync.OnceValues(func() ([]string, bool) { return freeNames(inner) })}
		}
	}
	return expr
}

// operands lists the places in a node where another expression is evaluated.
func operands(node hclsyntax.Node) (places []*hclsyntax.Expression) {
	each := func(exprs []hclsyntax.Expression) {
		for i := range exprs {
			places = append(places, &exprs[i])
		}
	}
	switch node := node.(type) {
	case *hclsyntax.FunctionCallExpr:
		each(node.Args)
	case *hclsyntax.TupleConsExpr:
		each(node.Exprs)
	case *hclsyntax.TemplateExpr:
		each(node.Parts)
	case *hclsyntax.ObjectConsExpr:
		for i := range node.Items {
			places = append(places, &node.Items[i].ValueExpr)
		}
	case *hclsyntax.IndexExpr:
		places = append(places, &node.Collection, &node.Key)
	case *hclsyntax.BinaryOpExpr:
		places = append(places, &node.LHS, &node.RHS)
	case *hclsyntax.ConditionalExpr:
		places = append(places, &node.Condition, &node.TrueResult, &node.FalseResult)
	case *hclsyntax.ForExpr:
		places = append(places, &node.CollExpr, &node.ValExpr)
	case *hclsyntax.SplatExpr:
		places = append(places, &node.Source)
	case *hclsyntax.RelativeTraversalExpr:
		places = append(places, &node.Source)
	case *hclsyntax.ParenthesesExpr:
		places = append(places, &node.Expression)
	case *hclsyntax.TemplateWrapExpr:
		places = append(places, &node.Wrapped)
	}
	return places
}

// Random lists the functions whose next result cannot be foreseen.
var Random = []string{"bcrypt", "timestamp", "uuid"}

// Templates lists the functions that render a template, which may call any other.
var Templates = []string{"templatefile", "templatestring"}

func freeNames(expr hclsyntax.Expression) (names []string, ok bool) {
	ok = true
	// A part of a splat may use the splat's element, which has no name. Such a part
	// can be cached only together with its splat, which is visited first.
	bound := map[*hclsyntax.AnonSymbolExpr]bool{}
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		switch node := node.(type) {
		case *hclsyntax.FunctionCallExpr:
			name := strings.TrimPrefix(node.Name, "core::")
			ok = ok && !slices.Contains(Random, name) && !slices.Contains(Templates, name)
		case *hclsyntax.SplatExpr:
			bound[node.Item] = true
		case *hclsyntax.AnonSymbolExpr:
			ok = ok && bound[node]
		}
		return nil
	})
	for _, ref := range expr.Variables() {
		names = append(names, ref.RootName())
	}
	slices.Sort(names)
	return slices.Compact(names), ok
}

func (c *cached) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	values := c.valuesIn(ctx)
	if values == nil {
		return c.Expression.Value(ctx)
	}
	if val, ok := values.Load(c); ok {
		return val.(cty.Value), nil
	}
	val, diags := c.Expression.Value(ctx)
	if len(diags) == 0 && c.budget.Exceeded() == "" {
		values.Store(c, val)
	}
	return val, diags
}

// valuesIn finds where the nearest cache keeps the expression's value. It is nil
// if a context on the way there gives one of its names a meaning of its own.
func (c *cached) valuesIn(ctx *hcl.EvalContext) *sync.Map {
	for holder := ctx; holder != nil && holder.Functions == nil; holder = holder.Parent() {
		capsule, found := holder.Variables[cacheName]
		if !found {
			continue
		}
		names, ok := c.names()
		for ; ok && ctx != holder; ctx = ctx.Parent() {
			ok = !slices.ContainsFunc(names, func(name string) bool { return ctx.Variables[name] != cty.NilVal })
		}
		if !ok {
			return nil
		}
		nearest := capsule.EncapsulatedValue().(*cache)
		if nearest.shared != nil && nearest.shared.suits(c) {
			return &nearest.shared.values
		}
		return &nearest.values
	}
	return nil
}

// UnwrapExpression lets HCL read the expression as a call, as it does for a type.
func (c *cached) UnwrapExpression() hcl.Expression { return c.Expression }

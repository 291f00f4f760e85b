package eval

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/config"
)

// newGlobals makes the functions and values that every expression of the root has.
func newGlobals(cfg *config.Tree) *hcl.EvalContext {
	root := cty.StringVal(cfg.PathModule)
	terraform := cty.ObjectVal(map[string]cty.Value{"workspace": cty.StringVal(cfg.Workspace), "applying": cty.False})
	return &hcl.EvalContext{
		Functions: cfg.Functions().Table(),
		Variables: map[string]cty.Value{
			"path":      cty.ObjectVal(map[string]cty.Value{"module": root, "root": root, "cwd": cty.StringVal(cfg.Cwd)}),
			"terraform": terraform,
			"tofu":      terraform,
		},
	}
}

type contextKey struct {
	module     *config.Tree
	templates  bool
	forCommand bool
}

// moduleGlobals gives the globals as n has them. Its paths are Terraform's, unless
// it is an export or an ephemeral output of the root, which only the command gets.
func (g *Graph) moduleGlobals(n Node) *hcl.EvalContext {
	v := n.common()
	out, isOutput := n.(*outputNode)
	key := contextKey{v.module, v.templates, isOutput && v.module == g.root && out.output.Ephemeral}
	if g.contexts[key] == nil {
		paths := g.globals.Variables["path"].AsValueMap()
		paths["module"] = cty.StringVal(v.module.PathModule)
		if key.forCommand {
			paths["module"] = cty.StringVal(g.root.PathForCommand())
			paths["root"] = paths["module"]
		}
		ctx := g.globals.NewChild()
		ctx.Variables = map[string]cty.Value{"path": cty.ObjectVal(paths)}
		if v.templates {
			ctx.Functions = g.templateFunctions(v.module)
		}
		g.contexts[key] = ctx
	}
	return g.contexts[key]
}

package engine

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/host/discover"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/funcs"
	"github.com/tflease/tflease/internal/lang/state"
	"github.com/tflease/tflease/internal/lang/syntax"
)

// newGlobals makes the functions and values that every expression of the root has.
func (e *Engine) newGlobals() *hcl.EvalContext {
	root := cty.StringVal(e.cfg.PathModule)
	terraform := cty.ObjectVal(map[string]cty.Value{"workspace": cty.StringVal(e.cfg.Workspace), "applying": cty.False})
	return &hcl.EvalContext{
		Functions: funcs.Table(e.cfg.Folder, config.Marks),
		Variables: map[string]cty.Value{
			"path":      cty.ObjectVal(map[string]cty.Value{"module": root, "root": root, "cwd": cty.StringVal(e.cfg.Cwd)}),
			"terraform": terraform,
			"tofu":      terraform,
		},
	}
}

type contextKey struct {
	module    *config.Tree
	templates bool
}

// moduleContext gives the globals as v's module has them.
func (e *Engine) moduleContext(v *vertex) *hcl.EvalContext {
	ctx, _ := e.contexts.get(contextKey{v.module, v.templates}, func() (*hcl.EvalContext, hcl.Diagnostics) {
		paths := e.globals.Variables["path"].AsValueMap()
		paths["module"] = cty.StringVal(v.module.PathModule)
		ctx := e.globals.NewChild()
		ctx.Variables = map[string]cty.Value{"path": cty.ObjectVal(paths)}
		if v.templates {
			ctx.Functions = e.templateFunctions(v.module)
		}
		return ctx, nil
	})
	return ctx
}

func (e *Engine) where() discover.Config {
	return discover.Config{Dir: e.cfg.Folder, PluginDirs: e.req.PluginDirs, Environ: e.req.Environ, Read: syntax.Read, Parse: syntax.ParseNative}
}

func (e *Engine) newStateReader() *state.Reader {
	return state.NewReader(state.Config{Root: e.cfg, Environ: e.req.Environ, File: e.req.State, PrivateDir: e.req.PrivateDir})
}

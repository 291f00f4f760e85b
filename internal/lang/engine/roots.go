package engine

import (
	"fmt"
	"path"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// addRequested puts all that the request asks for in the graph.
func (e *Engine) addRequested() hcl.Diagnostics {
	exports, diags := e.parseExports()
	outputs, more := e.chooseOutputs()
	diags = append(diags, more...)
	exported := map[string]bool{}
	for _, n := range exports {
		exported[n.export.Name] = true
	}
	for _, name := range outputs {
		if !exported[name] {
			e.wanted = append(e.wanted, e.graph.lookup(e.cfg, address{kind: outputKind, name: name}).(*outputNode))
		}
	}
	e.wanted = append(e.wanted, exports...)
	for _, n := range e.wanted {
		e.addRoot(n)
	}
	for i, text := range e.req.Targets {
		diags = append(diags, e.addTarget(numbered("-target", i), text)...)
	}
	if e.req.Probe != "" {
		diags = append(diags, e.addProbe()...)
	}
	return diags
}

func (e *Engine) addRoot(n node) {
	e.roots = append(e.roots, n)
	e.graph.add(n)
}

// numbered labels the i-th use of a flag, counting from 0.
func numbered(flag string, i int) string {
	if i == 0 {
		return flag
	}
	return fmt.Sprint(flag, " ", i+1)
}

func (e *Engine) parseExports() (nodes []*outputNode, diags hcl.Diagnostics) {
	named, spreads := map[string]bool{}, 0
	for _, x := range e.req.Exports {
		label := x.flag() + " " + x.Name
		switch {
		case x.Spread:
			label = numbered(x.flag(), spreads)
			spreads++
		case x.Name == "" || strings.ContainsFunc(x.Name, func(r rune) bool { return r == '=' || unicode.IsSpace(r) || unicode.IsControl(r) }):
			diags = append(diags, diag.Errorf(nil, "Invalid "+x.flag()+" argument", "%q cannot name an environment variable. Write %s NAME=EXPRESSION.", x.Name, x.flag())...)
			continue
		case named[x.Name]:
			diags = append(diags, diag.Errorf(nil, "Duplicate "+x.flag()+" argument", "More than one -env or -file argument sets %s.", x.Name)...)
			continue
		}
		named[x.Name] = true
		expr, more := e.parseArgument(label, x.Expr)
		if more.HasErrors() && !x.Spread {
			more[0].Detail += quotingHint(x)
		}
		if diags = append(diags, more...); expr != nil {
			output := &config.Output{Name: x.Name, Value: expr, Type: cty.DynamicPseudoType, Ephemeral: true, Range: expr.Range()}
			nodes = append(nodes, &outputNode{vertex{name: label, module: e.cfg}, output, x})
		}
	}
	return nodes, diags
}

// parseArgument parses an expression from the command line as a file of its own.
func (e *Engine) parseArgument(label, text string) (hcl.Expression, hcl.Diagnostics) {
	filename := "<" + label + ">"
	e.cfg.Sources[filename] = &hcl.File{Bytes: []byte(text)}
	return syntax.ParseExpression([]byte(text), filename)
}

// chooseOutputs gives the names of the root's ephemeral outputs that the request picks.
func (e *Engine) chooseOutputs() (names []string, diags hcl.Diagnostics) {
	var all []string
	for _, name := range sortedKeys(e.cfg.Outputs) {
		if e.cfg.Outputs[name].Ephemeral {
			all = append(all, name)
		}
	}
	if len(e.req.Outputs) == 0 {
		return all, nil
	}
	chosen := map[string]bool{}
	for _, glob := range e.req.Outputs {
		if _, err := path.Match(glob, ""); err != nil {
			diags = append(diags, diag.Errorf(nil, "Invalid -output argument", "%q is not a valid pattern.", glob)...)
			continue
		}
		found := false
		for _, name := range all {
			if matches, _ := path.Match(glob, name); matches {
				chosen[name], found = true, true
			}
		}
		if !found {
			diags = append(diags, diag.Errorf(nil, "No such output", "The configuration has no output with ephemeral = true that matches %q.%s", glob, offer(glob, all))...)
		}
	}
	return sortedKeys(chosen), diags
}

// addRest adds what validation checks beyond the request. The rest of a folder
// that Terraform applies is Terraform's to check, so there it adds only the
// ephemeral blocks.
func (e *Engine) addRest() {
	g, root := e.graph, e.cfg
	g.optional = true
	for _, block := range g.ephemeralBlocks(root) {
		e.addRoot(block)
	}
	resources := resourcesOf(root)
	if len(root.Calls) > 0 || len(resources) > 0 && resources[0].Mode == addrs.ManagedResourceMode { // those come first
		return
	}
	for _, addr := range resources {
		e.addRoot(g.block(root, addr))
	}
	add := func(k kind, names []string) {
		for _, name := range names {
			e.addRoot(g.lookup(root, address{kind: k, name: name}))
		}
	}
	add(variableKind, sortedKeys(root.Variables))
	add(localKind, sortedKeys(root.Locals))
	for _, block := range providersOf(root) {
		ref := config.ProviderRef{ProviderName: config.ProviderName{Name: block.Name, Alias: block.Alias}, Range: block.Range}
		if c, diags := root.ResolveProvider(ref); g.report(diags) && c.Source != config.BuiltIn {
			e.addRoot(g.provider(c, ref))
		}
	}
	add(outputKind, sortedKeys(root.Outputs))
}

func (e *Engine) nothingToOpen() hcl.Diagnostics {
	example, found := "ephemeral.TYPE.NAME", "The configuration has no ephemeral block yet."
	target := example
	if blocks := e.Blocks(); len(blocks) > 0 {
		var names []string
		for _, block := range blocks {
			names = append(names, block.String())
		}
		example, target, found = names[0], names[0], "The configuration has "+abridge(names, ", ")+"."
	}
	example += ".ATTRIBUTE"
	if strings.HasPrefix(example, "module.") { // an expression sees only a module's outputs
		example = "module.NAME.OUTPUT"
	}
	return diag.Errorf(nil, "Nothing to open", `tflease opens only what is asked for. Ask with one of:
  -env NAME=%[1]s
  -file NAME=%[1]s
  -target=%s
or with an output that has ephemeral = true, in a file named *.tflease.hcl if Terraform uses the folder too.
%s`, example, target, found)
}

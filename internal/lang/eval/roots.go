package eval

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
func (g *Graph) addRequested() hcl.Diagnostics {
	exports, diags := g.parseExports()
	outputs, more := g.chooseOutputs()
	diags = append(diags, more...)
	exported := map[string]bool{}
	for _, n := range exports {
		exported[n.export.Name] = true
	}
	for _, name := range outputs {
		if !exported[name] {
			g.wanted = append(g.wanted, g.lookup(g.root, address{kind: outputKind, name: name}).(*outputNode))
		}
	}
	g.wanted = append(g.wanted, exports...)
	for _, n := range g.wanted {
		g.addRoot(n)
	}
	for i, text := range g.req.Targets {
		diags = append(diags, g.addTarget(numbered("-target", i), text)...)
	}
	if g.req.Probe != "" {
		diags = append(diags, g.addProbe()...)
	}
	return diags
}

// root is a node that is asked for, and which of its instances.
type root struct {
	node Node
	keys keyPath
}

func (g *Graph) addRoot(n Node, keys ...addrs.InstanceKey) {
	g.roots = append(g.roots, root{n, keys})
	g.add(n)
}

func (g *Graph) rootNodes() []Node {
	nodes := make([]Node, len(g.roots))
	for i, r := range g.roots {
		nodes[i] = r.node
	}
	return nodes
}

// linkingExport reports whether the node that is being linked is an export.
func (g *Graph) linkingExport() bool {
	n, ok := g.current().(*outputNode)
	return ok && n.export != Export{}
}

// Uses says what stands on a block, directly or through others.
type Uses struct{ File, Variable, Target bool }

// Uses gives those of each ephemeral block that the request refers to.
func (g *Graph) Uses() map[addrs.ConfigResource]Uses {
	var files, variables, targets []Node
	for _, r := range g.roots {
		switch output, ok := r.node.(*outputNode); {
		case !ok:
			targets = append(targets, r.node)
		case output.export.File:
			files = append(files, r.node)
		default:
			variables = append(variables, r.node)
		}
	}
	all := map[addrs.ConfigResource]Uses{}
	note := func(roots []Node, set func(*Uses)) {
		for _, b := range leasesAmong(closure(roots...)) {
			uses := all[b.Addr()]
			set(&uses)
			all[b.Addr()] = uses
		}
	}
	note(files, func(u *Uses) { u.File = true })
	note(variables, func(u *Uses) { u.Variable = true })
	note(targets, func(u *Uses) { u.Target = true })
	return all
}

// numbered labels the i-th use of a flag, counting from 0.
func numbered(flag string, i int) string {
	if i == 0 {
		return flag
	}
	return fmt.Sprint(flag, " ", i+1)
}

func (g *Graph) parseExports() (nodes []*outputNode, diags hcl.Diagnostics) {
	named, spreads := map[string]bool{}, 0
	for _, x := range g.req.Exports {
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
		expr, more := g.parseArgument(label, x.Expr)
		if more.HasErrors() && !x.Spread {
			more[0].Detail += quotingHint(x)
		}
		diags = append(diags, more...)
		if expr != nil {
			output := &config.Output{Name: x.Name, Value: expr, Type: cty.DynamicPseudoType, Ephemeral: true, Range: expr.Range()}
			nodes = append(nodes, &outputNode{vertex{name: label, module: g.root}, output, x})
		}
	}
	return nodes, diags
}

// parseArgument parses an expression from the command line as a file of its own.
func (g *Graph) parseArgument(label, text string) (hcl.Expression, hcl.Diagnostics) {
	filename := "<" + label + ">"
	g.root.Sources[filename] = &hcl.File{Bytes: []byte(text)}
	g.root.Changes.NoteSource("the command line", text)
	return syntax.ParseExpression([]byte(text), filename)
}

// chooseOutputs gives the names of the root's ephemeral outputs that the request picks.
func (g *Graph) chooseOutputs() (names []string, diags hcl.Diagnostics) {
	var all []string
	for _, name := range sortedKeys(g.root.Outputs) {
		if g.root.Outputs[name].Ephemeral {
			all = append(all, name)
		}
	}
	if len(g.req.Outputs) == 0 {
		return all, nil
	}
	chosen := map[string]bool{}
	for _, glob := range g.req.Outputs {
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
func (g *Graph) addRest() {
	root := g.root
	g.optional = true
	for _, block := range g.ephemeralBlocks(root) {
		g.addRoot(block)
	}
	resources := resourcesOf(root)
	if len(root.Calls) > 0 || len(resources) > 0 && resources[0].Mode == addrs.ManagedResourceMode { // those come first
		return
	}
	for _, addr := range resources {
		g.addRoot(g.block(root, addr))
	}
	add := func(k kind, names []string) {
		for _, name := range names {
			g.addRoot(g.lookup(root, address{kind: k, name: name}))
		}
	}
	add(variableKind, sortedKeys(root.Variables))
	add(localKind, sortedKeys(root.Locals))
	for _, block := range providersOf(root) {
		ref := config.ProviderRef{ProviderName: config.ProviderName{Name: block.Name, Alias: block.Alias}, Range: block.Range}
		if c, diags := root.ResolveProvider(ref); g.report(diags) && c.Source != config.BuiltIn {
			g.addRoot(g.provider(c, ref))
		}
	}
	add(outputKind, sortedKeys(root.Outputs))
}

func (g *Graph) nothingToOpen() hcl.Diagnostics {
	example, found := "ephemeral.TYPE.NAME", "The configuration has no ephemeral block yet."
	target := example
	if blocks := EphemeralBlocks(g.root); len(blocks) > 0 {
		var names []string
		for _, block := range blocks {
			names = append(names, block.String())
		}
		example, target, found = names[0], names[0], "The configuration has "+abridge(names, ", ")+"."
	}
	example += ".ATTRIBUTE"
	return diag.Errorf(nil, "Nothing to open", `tflease opens only what is asked for. Ask with one of:
  -env NAME=%[1]s
  -file NAME=%[1]s
  -target=%s
or with an output that has ephemeral = true, in a file named *.tflease.hcl if Terraform uses the folder too.
%s`, example, target, found)
}

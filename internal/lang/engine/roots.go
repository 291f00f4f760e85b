package engine

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// addRoots puts the ephemeral outputs, the exports and the targets in the graph.
func (e *Engine) addRoots() hcl.Diagnostics {
	var diags hcl.Diagnostics
	var exports []*node
	exported := map[string]bool{}
	for _, x := range e.req.Exports {
		label := "-env"
		if x.File {
			label = "-file"
		}
		if x.Name == "" || strings.ContainsFunc(x.Name, func(r rune) bool { return r == '=' || unicode.IsSpace(r) || unicode.IsControl(r) }) {
			diags = append(diags, diag.Errorf(nil, "Invalid "+label+" argument", "%q cannot name an environment variable. Write %s NAME=EXPRESSION.", x.Name, label)...)
			continue
		}
		if exported[x.Name] {
			diags = append(diags, diag.Errorf(nil, "Duplicate "+label+" argument", "More than one -env or -file argument sets %s.", x.Name)...)
			continue
		}
		exported[x.Name] = true
		label += " " + x.Name
		expr, more := e.parseArgument(label, x.Expr)
		if more.HasErrors() {
			more[0].Detail += quotingHint(label)
		}
		if diags = append(diags, more...); expr != nil {
			// An export is an ephemeral output that is written on the command line.
			output := &config.Output{Name: x.Name, Value: expr, Ephemeral: true, Range: expr.Range()}
			exports = append(exports, &node{addr: label, output: output, toFile: x.File})
		}
	}

	for _, name := range sortedKeys(e.cfg.Outputs) {
		if o := e.cfg.Outputs[name]; o.Ephemeral && !exported[name] {
			e.wanted = append(e.wanted, &node{addr: "output." + name, output: o})
		}
	}
	e.wanted = append(e.wanted, exports...)
	for _, n := range e.wanted {
		e.graph.add(n)
	}
	for i, target := range e.req.Targets {
		label := "-target"
		if i > 0 {
			label = fmt.Sprint("-target ", i+1)
		}
		diags = append(diags, e.addTarget(label, target)...)
	}
	return diags
}

// quotingHint is a sentence to append for the export with a label, which may
// have been written as for env(1).
func quotingHint(label string) string {
	flag, name, _ := strings.Cut(label, " ")
	return fmt.Sprintf(` %s takes an expression, so plain text needs double quotes: %[1]s '%s="text"'.`, flag, name)
}

// parseArgument parses an expression from the command line as a file of its own.
func (e *Engine) parseArgument(label, text string) (hcl.Expression, hcl.Diagnostics) {
	filename := "<" + label + ">"
	e.cfg.Sources[filename] = &hcl.File{Bytes: []byte(text)}
	return syntax.ParseExpression([]byte(text), filename)
}

func (e *Engine) addTarget(label, text string) hcl.Diagnostics {
	expr, diags := e.parseArgument(label, text)
	if diags.HasErrors() {
		return diags
	}
	t, diags := hcl.AbsTraversalForExpr(expr)
	if diags.HasErrors() || len(t) > 4 || len(t) == 4 && attrName(t[3]) != "" {
		return diag.Errorf(expr.Range().Ptr(), "Invalid target", "A target is the address of a block: ephemeral.TYPE.NAME.")
	}
	root := &node{addr: "-target"}
	e.graph.path = []*node{root}
	e.graph.refer(root, t, nil)
	e.graph.path = nil
	switch {
	case e.graph.diags.HasErrors():
	case len(root.deps) == 0 || root.deps[0].resource == nil:
		return diag.Errorf(expr.Range().Ptr(), "Invalid target", "Only an ephemeral or a data block can be a target.")
	case len(t) == 4:
		return diag.Warningf(t[3].SourceRange().Ptr(), "Instance key ignored", "tflease opens %s with all of its instances.", root.deps[0].addr)
	}
	return nil
}

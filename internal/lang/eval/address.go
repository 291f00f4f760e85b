package eval

import (
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
)

// kind says what a reference leads to.
type kind int

const (
	variableKind kind = iota
	localKind
	resourceKind // of any mode
	moduleKind
	outputKind // which no expression of its own module can name
)

// address names a declaration within its module.
type address struct {
	kind     kind
	name     string         // of all but a resource
	resource addrs.Resource // of a resource
}

// reference is a use of a declaration in an expression.
type reference struct {
	address
	names []string      // that spell the address, such as data, TYPE and NAME
	rest  hcl.Traversal // the steps into its value
	at    hcl.Range
}

// form is how the references that start with one word are written.
type form struct {
	kind    kind
	mode    addrs.ResourceMode
	pattern string
}

// forms has the forms by their first word. Any other word is taken for the type
// of a managed resource.
var forms = map[string]form{
	"var":       {kind: variableKind, pattern: "var.NAME"},
	"local":     {kind: localKind, pattern: "local.NAME"},
	"module":    {kind: moduleKind, pattern: "module.NAME"},
	"data":      {resourceKind, addrs.DataResourceMode, "data.TYPE.NAME"},
	"ephemeral": {resourceKind, addrs.EphemeralResourceMode, "ephemeral.TYPE.NAME"},
	"resource":  {resourceKind, addrs.ManagedResourceMode, "resource.TYPE.NAME"},
}

// parseReference reads the address that t starts with. If t is too short for
// one, ok is false, and only names and at are set.
func parseReference(t hcl.Traversal) (ref reference, ok bool) {
	ref = reference{names: []string{config.StepName(t[0])}, at: t.SourceRange()}
	f, known := forms[ref.names[0]]
	if !known {
		f = form{resourceKind, addrs.ManagedResourceMode, "TYPE.NAME"}
	}
	length := 1 + strings.Count(f.pattern, ".")
	for i := 1; i < length; i++ {
		if i == len(t) || config.StepName(t[i]) == "" {
			return ref, false
		}
		ref.names = append(ref.names, config.StepName(t[i]))
	}
	ref.kind, ref.rest = f.kind, t[length:]
	if f.kind == resourceKind {
		ref.resource = addrs.Resource{Mode: f.mode, Type: ref.names[length-2], Name: ref.names[length-1]}
	} else {
		ref.name = ref.names[1]
	}
	return ref, true
}

// String gives the address as it was written.
func (r reference) String() string { return strings.Join(r.names, ".") }

// qualified puts a module's path before the name of something in it.
func qualified(module *config.Tree, name string) string {
	if module.Parent == nil {
		return name
	}
	return module.Path.String() + "." + name
}

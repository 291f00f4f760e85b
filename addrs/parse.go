package addrs

import (
	"fmt"
	"math/big"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// ParseAbsResourceInstance parses the address of a resource instance. On
// failure it returns the zero address and an error that points into s.
func ParseAbsResourceInstance(s string) (AbsResourceInstance, hcl.Diagnostics) {
	return parse(s, true, (*parser).absResourceInstance)
}

// ParseConfigResource parses the address of a block, which has no keys. On
// failure it returns the zero address and an error that points into s.
func ParseConfigResource(s string) (ConfigResource, hcl.Diagnostics) {
	addr, diags := parse(s, false, (*parser).absResourceInstance)
	return addr.ConfigResource(), diags
}

// parse reads all of s with the given rule.
func parse[T comparable](s string, keyed bool, rule func(*parser) T) (T, hcl.Diagnostics) {
	var zero T
	steps, diags := hclsyntax.ParseTraversalAbs([]byte(s), "<address>", hcl.InitialPos)
	if diags.HasErrors() {
		return zero, diags
	}
	p := parser{rest: steps, whole: steps.SourceRange(), keyed: keyed}
	if !utf8.ValidString(s) { // HCL lets overlong forms and surrogates through.
		p.rest = nil
		p.fail("The address is not valid UTF-8.")
	}
	addr := rule(&p)
	if len(p.rest) > 0 {
		p.fail("The address must end before this.")
	}
	if p.diags != nil {
		return zero, p.diags
	}
	return addr, nil
}

// parser consumes a traversal. It keeps the first error, and reads nothing after it.
type parser struct {
	rest  hcl.Traversal
	whole hcl.Range
	keyed bool
	diags hcl.Diagnostics
}

func (p *parser) fail(detail string) {
	if p.diags != nil {
		return
	}
	subject := p.whole
	if len(p.rest) > 0 {
		subject = p.rest[0].SourceRange()
	}
	p.diags = hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Invalid address", Detail: detail, Subject: &subject}}
	p.rest = nil
}

func (p *parser) absResourceInstance() AbsResourceInstance {
	return AbsResourceInstance{p.moduleInstance(), p.resourceInstance()}
}

func (p *parser) moduleInstance() ModuleInstance {
	// Each Child copies the path, so an unlimited depth would take quadratic time.
	const maxDepth = 1000
	var m ModuleInstance
	for depth := 0; p.peekName() == "module"; depth++ {
		if depth == maxDepth {
			p.fail(fmt.Sprintf("An address may be at most %d modules deep.", maxDepth))
			break
		}
		p.rest = p.rest[1:]
		m = m.Child(p.name("module name"), p.key())
	}
	return m
}

func (p *parser) resourceInstance() ResourceInstance {
	first := p.peekName()
	mode, ok := modeNamed(first)
	if ok {
		p.rest = p.rest[1:]
	} else if reserved(first) {
		p.fail(fmt.Sprintf("%q begins another kind of reference, and is not a resource type.", first))
	}
	return Resource{mode, p.name("resource type"), p.name("resource name")}.Instance(p.key())
}

// peekName returns the next step if that is a name, and otherwise "".
func (p *parser) peekName() string {
	if len(p.rest) > 0 {
		switch step := p.rest[0].(type) {
		case hcl.TraverseRoot:
			return step.Name
		case hcl.TraverseAttr:
			return step.Name
		}
	}
	return ""
}

func (p *parser) name(what string) string {
	name := p.peekName()
	if name == "" {
		p.fail(fmt.Sprintf("A %s is required here.", what))
		return ""
	}
	p.rest = p.rest[1:]
	return name
}

func (p *parser) key() InstanceKey {
	if len(p.rest) == 0 {
		return NoKey
	}
	step, ok := p.rest[0].(hcl.TraverseIndex)
	if !ok {
		return NoKey
	}
	if !p.keyed {
		p.fail("This address names a whole block, so it takes no instance key.")
		return NoKey
	}
	key := keyOf(step.Key)
	if key == NoKey {
		p.fail("An instance key must be a string, or a whole number that fits an int.")
		return NoKey
	}
	p.rest = p.rest[1:]
	return key
}

func keyOf(v cty.Value) InstanceKey {
	switch v.Type() {
	case cty.String:
		return StringKey(v.AsString())
	case cty.Number:
		f := v.AsBigFloat()
		if n, accuracy := f.Int64(); f.IsInt() && accuracy == big.Exact && int64(int(n)) == n {
			return IntKey(n)
		}
	}
	return NoKey
}

func modeNamed(name string) (ResourceMode, bool) {
	for mode := range EphemeralResourceMode + 1 {
		if mode.String() == name {
			return mode, true
		}
	}
	return ManagedResourceMode, false
}

// reserved reports whether the language keeps name for another kind of reference.
func reserved(name string) bool {
	switch name {
	case "arg", "count", "each", "lazy", "local", "module", "path", "self", "template", "terraform", "var":
		return true
	}
	return false
}

// keyword reports whether name would not be read as a managed resource's type.
func keyword(name string) bool {
	_, isMode := modeNamed(name)
	return isMode || reserved(name)
}

package eval

import (
	"bytes"
	"maps"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/leaf/marks"
	"github.com/tflease/tflease/internal/leaf/redact"
	"github.com/tflease/tflease/internal/leaf/schema"
)

// AddSecrets records the marked parts of a block's arguments, and those that
// the schema calls sensitive, which have no mark if they are literals.
func AddSecrets(secrets *redact.Secrets, args cty.Value, s *schema.Schema) {
	visitParts(args, func(part cty.Value) {
		if part.IsMarked() {
			secrets.Add(part, cty.NilVal)
		}
	})
	addSensitive(secrets, args, s)
}

// addResult records the secrets in a provider's result. What it repeats of its
// unmarked arguments is no secret.
func addResult(secrets *redact.Secrets, result, args cty.Value) {
	// The set keeps what it is given, and args is mostly nulls and their types.
	var public []cty.Value
	visitParts(args, func(part cty.Value) {
		if !part.IsMarked() {
			public = append(public, part)
		}
	})
	secrets.Add(result, cty.TupleVal(public))
}

// visitParts visits the marked parts of val whole, and the known primitive
// values outside them.
func visitParts(val cty.Value, visit func(cty.Value)) {
	switch ty := val.Type(); {
	case !val.IsKnown() || val.IsNull():
	case val.IsMarked() || ty.IsPrimitiveType():
		visit(val)
	case ty.IsObjectType(): // Elements would sort the names
		for name := range ty.AttributeTypes() {
			visitParts(val.GetAttr(name), visit)
		}
	case val.CanIterateElements():
		for _, element := range val.Elements() {
			visitParts(element, visit)
		}
	}
}

// addSensitive takes an object of the schema's type.
func addSensitive(secrets *redact.Secrets, object cty.Value, s *schema.Schema) {
	if object.IsMarked() || !object.IsKnown() || object.IsNull() {
		return
	}
	for name, attr := range s.Attributes {
		switch {
		case !attr.Sensitive && attr.Nested == nil, !object.Type().HasAttribute(name):
		case !attr.Sensitive:
			addSensitiveWithin(secrets, object.GetAttr(name), attr.Nested)
		case !object.GetAttr(name).IsNull():
			secrets.Add(object.GetAttr(name).Mark(marks.Sensitive), cty.NilVal)
		}
	}
	for name, nested := range s.Blocks {
		addSensitiveWithin(secrets, object.GetAttr(name), nested)
	}
}

func addSensitiveWithin(secrets *redact.Secrets, val cty.Value, nested *schema.Nested) {
	switch {
	case nested.Nesting == schema.NestingSingle || nested.Nesting == schema.NestingGroup:
		addSensitive(secrets, val, nested.Schema)
	case !val.IsMarked() && val.IsKnown() && !val.IsNull():
		for _, element := range val.Elements() {
			addSensitive(secrets, element, nested.Schema)
		}
	}
}

// hiddenText has the parts of the source that snippets must not show.
type hiddenText struct {
	mu     sync.Mutex
	ranges map[hcl.Range]bool
}

// addLiterals hides the constants that body gives for sensitive arguments.
func (h *hiddenText) addLiterals(body hcl.Body, s *schema.Schema) {
	var wanted hcl.BodySchema
	for name, attr := range s.Attributes {
		if holdsSensitive(attr) {
			wanted.Attributes = append(wanted.Attributes, hcl.AttributeSchema{Name: name})
		}
	}
	for name, nested := range s.Blocks {
		header := hcl.BlockHeaderSchema{Type: name}
		if nested.Nesting == schema.NestingMap {
			header.LabelNames = []string{"key"}
		}
		wanted.Blocks = append(wanted.Blocks, header)
	}
	content, _, _ := body.PartialContent(&wanted) // decoding reports what is wrong with it
	for _, attr := range content.Attributes {
		if len(attr.Expr.Variables()) == 0 {
			h.add(attr.Expr.Range())
		}
	}
	for _, block := range content.Blocks {
		h.addLiterals(block.Body, s.Blocks[block.Type].Schema)
	}
}

func holdsSensitive(attr *schema.Attribute) bool {
	if attr.Nested != nil {
		for _, inner := range attr.Nested.Schema.Attributes {
			if holdsSensitive(inner) {
				return true
			}
		}
	}
	return attr.Sensitive
}

func (h *hiddenText) add(at hcl.Range) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ranges == nil {
		h.ranges = map[hcl.Range]bool{}
	}
	h.ranges[at] = true
}

// blanked gives sources with the hidden parts overwritten, in copies.
func (h *hiddenText) blanked(sources map[string]*hcl.File) map[string]*hcl.File {
	h.mu.Lock()
	defer h.mu.Unlock()
	shown := maps.Clone(sources)
	for at := range h.ranges {
		if file := sources[at.Filename]; shown[at.Filename] == file {
			shown[at.Filename] = &hcl.File{Body: file.Body, Bytes: bytes.Clone(file.Bytes), Nav: file.Nav}
		}
		text := at.SliceBytes(shown[at.Filename].Bytes)
		for i, c := range text {
			if c != '\n' && c != '\r' {
				text[i] = '*'
			}
		}
	}
	return shown
}

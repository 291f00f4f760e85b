package provider

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/vmihailenco/msgpack/v5"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/text/unicode/norm"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/internal/leaf/nfc"
)

const (
	textChanged = "Text changed by Unicode normalisation"
	whyChanged  = "has text that is not in Unicode's composed form (NFC). go-cty composes every string, " +
		"so the value has other bytes than its source. For the exact bytes, have the source give them in base64."
)

// checkObjectText warns of each attribute whose text go-cty has changed. The object
// must have been decoded without an error.
func (p *Provider) checkObjectText(typeName string, object *wire.DynamicValue) (diags hcl.Diagnostics) {
	attributes, _ := originalTree(object).(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		if p.changedUnheard(attributes[name]) {
			changed := warning(ephemeral.FaultProvider, textChanged, "The attribute %q of %s %s", name, typeName, whyChanged)
			extra(changed[0]).Path = cty.GetAttrPath(name)
			diags = append(diags, changed...)
		}
	}
	return diags
}

// checkFunctionText refuses a result whose text go-cty has changed, since a function cannot warn.
func (p *Provider) checkFunctionText(name string, result *wire.DynamicValue) hcl.Diagnostics {
	if p.changedUnheard(originalTree(result)) {
		return fault(ephemeral.FaultProvider, textChanged, "The result of the function %s %s", name, whyChanged)
	}
	return nil
}

// changedUnheard reports whether go-cty changes text in tree, unless the caller has
// asked to be told of such text instead.
func (p *Provider) changedUnheard(tree any) bool {
	texts := appendChangeable(nil, tree)
	if p.opts.OriginalText == nil {
		return slices.ContainsFunc(texts, func(text string) bool { return !norm.NFC.IsNormalString(text) })
	}
	for _, text := range texts {
		p.opts.OriginalText(text)
	}
	return false
}

// originalTree decodes a value with its strings as they were sent. It may return nil if none is changeable.
func originalTree(value *wire.DynamicValue) (tree any) {
	// Every part of a text in NFC is in NFC, so most values need no second decoding.
	if raw := value.GetMsgpack(); len(value.GetJson()) == 0 && norm.NFC.IsNormal(raw) && !bytes.ContainsFunc(raw, nfc.Combines) {
		return nil
	}
	if msgpack.Unmarshal(value.GetMsgpack(), &tree) != nil && json.Unmarshal(value.GetJson(), &tree) != nil {
		return nil
	}
	return tree
}

// appendChangeable adds the strings that NFC changes, alone or when they are appended to another.
func appendChangeable(texts []string, tree any) []string {
	switch tree := tree.(type) {
	case string:
		if !norm.NFC.IsNormalString(tree) || strings.IndexFunc(tree, nfc.Combines) == 0 {
			texts = append(texts, tree)
		}
	case []any:
		for _, element := range tree {
			texts = appendChangeable(texts, element)
		}
	case map[string]any:
		for key, member := range tree {
			texts = appendChangeable(appendChangeable(texts, key), member)
		}
	}
	return texts
}

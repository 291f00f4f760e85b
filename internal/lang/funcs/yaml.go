package funcs

import (
	"errors"
	"io"
	"strconv"
	"strings"

	yaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
	yamltree "go.yaml.in/yaml/v3"

	"github.com/tflease/tflease/internal/lang/values"
)

func (l limits) yamlDecode(args []cty.Value) (cty.Value, error) {
	src := args[0].AsString()
	if err := l.checkYAML(src); err != nil {
		return cty.NilVal, err
	}
	// An alias shares its anchor's type, so this is cheap even where the value,
	// written out, would be vast.
	ty, err := yaml.Standard.ImpliedType([]byte(src))
	if err != nil && strings.Contains(src, "<<") {
		simpler, refusal := l.simplifyMerges(src)
		if refusal != nil {
			return cty.NilVal, refusal
		}
		if simpler != "" {
			src = simpler
			ty, err = yaml.Standard.ImpliedType([]byte(src))
		}
	}
	if err != nil {
		return cty.NilVal, faultf(noArg, "not valid YAML").quoting("%v", err)
	}
	if err := l.countValues(ty, 0, new(0)); err != nil {
		return cty.NilVal, err
	}
	return yaml.Standard.Unmarshal([]byte(src), ty)
}

// simplifyMerges rewrites the merges that go-cty-yaml reads only from v1.2.0 on:
// "<<: [*a, *b]" becomes "<<: *a" and "<<: *b", and the tag !!merge is dropped.
// It gives no text if there is nothing to rewrite, and an error only for a limit.
func (l limits) simplifyMerges(src string) (string, error) {
	var document yamltree.Node
	decoder := yamltree.NewDecoder(strings.NewReader(src))
	if decoder.Decode(&document) != nil || !errors.Is(decoder.Decode(new(yamltree.Node)), io.EOF) {
		return "", nil
	}
	m := mergeRewriter{limits: l}
	if err := m.rewrite(&document, 0); err != nil || m.merges == 0 {
		return "", err
	}
	simpler, err := yamltree.Marshal(&document)
	if err != nil {
		return "", unsupportedf("the document's merges cannot be read").quoting("%v", err)
	}
	return string(simpler), l.checkYAML(string(simpler))
}

type mergeRewriter struct {
	limits
	anchors, merges int
}

// rewrite also gives each node a style in which it is written back unchanged.
func (m *mergeRewriter) rewrite(node *yamltree.Node, depth int) error {
	if depth > values.MaxDepth+1 { // the document is a node too
		return resultTooDeep()
	}
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	tagged := node.Style & yamltree.TaggedStyle
	if tagged == 0 {
		node.Tag = "" // the parser's guess, which is left to go-cty-yaml
	}
	switch {
	case node.Kind == yamltree.AliasNode:
		node.Value = node.Alias.Anchor
	case node.Kind != yamltree.ScalarNode:
		node.Style = tagged
	case node.Style != tagged:
		node.Style = tagged | yamltree.DoubleQuotedStyle
	}
	// Any mapping may be in a list that is merged later, and so needs a name.
	if node.Anchor != "" || node.Kind == yamltree.MappingNode {
		m.anchors++
		node.Anchor = "a" + strconv.Itoa(m.anchors)
	}
	for _, child := range node.Content {
		if err := m.rewrite(child, depth+1); err != nil {
			return err
		}
	}
	if node.Kind == yamltree.MappingNode {
		node.Content = m.splitMerges(node.Content)
	}
	return m.fitsValues(m.merges)
}

// splitMerges takes and gives the keys and values of a mapping, in turns.
func (m *mergeRewriter) splitMerges(pairs []*yamltree.Node) (split []*yamltree.Node) {
	for i := 0; i+1 < len(pairs) && m.merges <= m.Elements; i += 2 {
		key, value := pairs[i], pairs[i+1]
		// go-cty-yaml, and so Terraform, merges under a "<<" in quotes too.
		if key.Tag != "!!merge" && (key.Value != "<<" || key.Tag != "") {
			split = append(split, key, value)
			continue
		}
		for _, mapping := range mergedMappings(value) {
			m.merges++
			split = append(split, &yamltree.Node{Kind: yamltree.ScalarNode, Value: "<<"}, mapping)
		}
	}
	return split
}

func mergedMappings(value *yamltree.Node) (mappings []*yamltree.Node) {
	if value.Kind == yamltree.SequenceNode {
		return value.Content
	}
	if value.Kind != yamltree.AliasNode || value.Alias.Kind != yamltree.SequenceNode {
		return []*yamltree.Node{value}
	}
	for _, item := range value.Alias.Content {
		if item.Kind == yamltree.MappingNode { // it is written where the list is
			item = &yamltree.Node{Kind: yamltree.AliasNode, Value: item.Anchor}
		} else if item.Kind != yamltree.AliasNode {
			return []*yamltree.Node{value} // the decoder refuses it
		}
		mappings = append(mappings, item)
	}
	return mappings
}

package backend

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/syntax"
)

// An encryption is what OpenTofu needs to decrypt one state. Nil is none.
type encryption struct {
	// settings are the bodies, native or JSON, of the root's encryption block
	// and of TF_ENCRYPTION. A later one is merged over an earlier one.
	settings []string

	// methods are tried in turn on a remote state. The root's own state has
	// none, since its method is in settings.
	methods []hcl.Traversal
}

func (r *Reader) encryptionOfRoot() *encryption {
	var settings []string
	if block := r.root.Encryption; block != nil {
		settings = append(settings, block.Text)
	}
	if text := r.getenv("TF_ENCRYPTION"); strings.TrimSpace(text) != "" {
		settings = append(settings, text)
	}
	if settings == nil {
		return nil
	}
	return &encryption{settings: settings}
}

// encryptionOfRemote finds the methods that remote_state_data_sources give addr.
func (r *Reader) encryptionOfRemote(addr addrs.AbsResourceInstance) (*encryption, error) {
	e := r.encryptionOfRoot()
	if e == nil {
		return nil, nil
	}
	// This is how OpenTofu names the data source there.
	name := strings.TrimPrefix(strings.Replace(addr.String(), "data.terraform_remote_state.", "", 1), "module.")
	var named, unnamed *hcl.Block
	for _, text := range e.settings {
		file, diags := parseSettings(text)
		if diags.HasErrors() { // They may quote a passphrase.
			return nil, errors.New("the value of TF_ENCRYPTION is neither valid HCL nor valid JSON")
		}
		for _, sources := range blocksOf(file.Body, "remote_state_data_sources") {
			for _, block := range blocksOf(sources.Body, "default") {
				unnamed = block
			}
			for _, block := range blocksOf(sources.Body, "remote_state_data_source", "name") {
				if block.Labels[0] == name {
					named = block
				}
			}
		}
	}
	for block := cmp.Or(named, unnamed); block != nil; block = cmp.Or(blocksOf(block.Body, "fallback")...) {
		content, _, _ := block.Body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "method"}}})
		if attr := content.Attributes["method"]; attr != nil {
			method, diags := hcl.AbsTraversalForExpr(attr.Expr)
			if diags.HasErrors() {
				return nil, errors.New("the method in remote_state_data_sources must be a reference such as method.aes_gcm.NAME")
			}
			e.methods = append(e.methods, method)
		}
	}
	if e.methods == nil {
		return nil, nil
	}
	return e, nil
}

func parseSettings(text string) (*hcl.File, hcl.Diagnostics) {
	if isJSON(text) {
		return syntax.ParseJSON([]byte(text), "encryption", true)
	}
	return syntax.ParseNative([]byte(text), "encryption")
}

func isJSON(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), "{") }

// blocksOf leaves it to OpenTofu to report what is wrong with body.
func blocksOf(body hcl.Body, typeName string, labels ...string) hcl.Blocks {
	content, _, _ := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: typeName, LabelNames: labels}}})
	return content.Blocks
}

// stateBlock returns settings that apply e's methods to the state of our private
// root module, where a remote state is the root's own. They hold only names.
func (e *encryption) stateBlock() string {
	if e == nil {
		return ""
	}
	file := hclwrite.NewEmptyFile()
	body, typeName := file.Body(), "state"
	for _, method := range e.methods {
		body, typeName = body.AppendNewBlock(typeName, nil).Body(), "fallback"
		body.SetAttributeTraversal("method", method)
	}
	return string(file.Bytes())
}

// Without the key providers' schemas, JSON cannot be searched for references in
// any other way. A match in a comment or a string does no harm.
var referenceSyntax = regexp.MustCompile(`\b(var|local)\.([\pL_][\pL\pN_-]*)`)

// references returns the variables and local values that the settings may use.
func (e *encryption) references() (all []hcl.Traversal) {
	if e == nil {
		return nil
	}
	for _, m := range referenceSyntax.FindAllStringSubmatch(strings.Join(e.settings, "\n"), -1) {
		all = append(all, hcl.Traversal{hcl.TraverseRoot{Name: m[1]}, hcl.TraverseAttr{Name: m[2]}})
	}
	return all
}

// encryptionFiles returns the files that give a private root module the settings
// of e, and the values that they refer to. It tells t to hide them.
func (r *Reader) encryptionFiles(e *encryption, t *tool) (map[string][]byte, error) {
	files := map[string][]byte{}
	if e == nil {
		return files, nil
	}
	for i, text := range e.settings {
		name, format := []string{"encryption.tf", "encryption_override.tf"}[i], "terraform {\nencryption {\n%s\n}\n}\n"
		if isJSON(text) {
			name, format = name+".json", `{"terraform": {"encryption": %s}}`
		}
		files[name] = fmt.Appendf(nil, format, text)
	}
	values := hclwrite.NewEmptyFile()
	locals, seen := values.Body().AppendNewBlock("locals", nil).Body(), map[[2]string]bool{}
	for _, reference := range e.references() {
		kind, name := reference.RootName(), referenceName(reference)
		declared := kind == "var" && r.root.Variables[name] != nil || kind == "local" && r.root.Locals[name] != nil
		if !declared || seen[[2]string{kind, name}] {
			continue
		}
		seen[[2]string{kind, name}] = true
		v, diags := r.root.ConstantElsewhere(&hclsyntax.ScopeTraversalExpr{Traversal: reference})
		v, _ = v.UnmarkDeep()
		if diags.HasErrors() || !v.IsWhollyKnown() {
			return nil, fmt.Errorf("the encryption settings need %s.%s, which has no value before any provider runs", kind, name)
		}
		t.hide(v)
		if kind == "local" {
			locals.SetAttributeValue(name, v)
		} else {
			values.Body().AppendNewBlock("variable", []string{name}).Body().SetAttributeValue("default", v)
		}
	}
	files["values.tf"] = values.Bytes()
	// The defaults above are the final values. A TF_VAR_ would replace one that -var gave.
	t.environ = slices.DeleteFunc(t.environ, func(entry string) bool { return strings.HasPrefix(entry, "TF_VAR_") })
	return files, nil
}

// givenVariables returns the values that were given for the root's variables
// that references lead to, directly or through local values.
func (r *Reader) givenVariables(references []hcl.Traversal) map[string]cty.Value {
	values, seen := map[string]cty.Value{}, map[string]bool{}
	for i := 0; i < len(references); i++ {
		kind, name := references[i].RootName(), referenceName(references[i])
		if local := r.root.Locals[name]; kind == "local" && local != nil && !seen[name] {
			seen[name], references = true, append(references, local.Expr.Variables()...)
		}
		if variable := r.root.Variables[name]; kind == "var" && variable != nil && r.root.Inputs.Given(variable) {
			if v, diags := r.root.Inputs.Value(variable); !diags.HasErrors() {
				values[name] = v
			}
		}
	}
	return values
}

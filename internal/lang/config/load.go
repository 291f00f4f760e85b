package config

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/nfc"
)

// loadModule reads the module in dir, and adds its files to Sources. The result
// is never nil.
func (s *Shared) loadModule(dir string, root bool) (*Module, hcl.Diagnostics) {
	l := loader{Module: newModule(), sources: s.Sources, changes: s.Changes, byAddr: map[string]*block{}}
	primary, overrides, diags := listFiles(dir, root)
	l.report(diags)
	for _, path := range primary {
		l.readFile(path, false)
	}
	if l.diags.HasErrors() {
		overrides = nil // what they override may be missing, which would only add errors
	}
	for _, path := range overrides {
		l.readFile(path, true)
	}
	for _, b := range l.blocks {
		l.decode(b)
	}
	// The only values that these diagnostics could show are variables' defaults.
	for _, d := range l.diags {
		d.Expression, d.EvalContext = nil, nil
	}
	return l.Module, l.diags
}

// ownSuffix ends the names of the root's files that Terraform does not read.
const ownSuffix = ".tflease.hcl"

// listFiles gives the paths of dir's configuration files, by name.
func listFiles(dir string, root bool) (primary, overrides []string, diags hcl.Diagnostics) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, diag.Errorf(nil, "Cannot read the configuration directory", "%s.", err)
	}
	present := map[string]bool{}
	for _, entry := range entries {
		present[entry.Name()] = true
	}
	for _, entry := range entries {
		name := entry.Name()
		stem, ok := moduleFile(name, present)
		if root && !ok {
			stem, ok = strings.CutSuffix(name, ownSuffix)
		}
		if !ok || strings.HasPrefix(name, ".") {
			continue
		}
		path := filepath.Join(dir, name)
		switch info, err := os.Stat(path); {
		case err == nil && info.IsDir():
		case err == nil && !info.Mode().IsRegular(): // reading a pipe could block for ever
			diags = append(diags, diag.Errorf(nil, "Cannot read file", "%s is not a regular file.", path)...)
		case stem == "override" || strings.HasSuffix(stem, "_override"):
			overrides = append(overrides, path)
		default:
			primary = append(primary, path)
		}
	}
	return primary, overrides, diags
}

// HasFiles is false if dir can be read and has no file of a root module.
func HasFiles(dir string) bool {
	primary, overrides, diags := listFiles(cmp.Or(dir, "."), true)
	return len(primary)+len(overrides)+len(diags) > 0
}

// moduleFile gives a file's name without its extensions, and whether it is a
// part of the module. A .tofu file hides the .tf file of its name.
func moduleFile(name string, present map[string]bool) (stem string, ok bool) {
	native := strings.TrimSuffix(name, ".json")
	ext := filepath.Ext(native)
	stem = strings.TrimSuffix(native, ext)
	return stem, ext == ".tofu" || ext == ".tf" && !present[stem+".tofu"+name[len(native):]]
}

// block is a top-level block with the bodies that override it.
type block struct {
	*hcl.Block
	alias  string     // of a provider block
	layers []hcl.Body // its own body, then the overrides
	faults hcl.Diagnostics
}

type loader struct {
	*Module
	sources map[string]*hcl.File
	changes *nfc.Changes
	blocks  []*block
	byAddr  map[string]*block
	diags   hcl.Diagnostics
}

func (l *loader) report(diags hcl.Diagnostics) { l.diags = append(l.diags, diags...) }

var fileSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
	{Type: "terraform"},
	{Type: "locals"},
	{Type: "moved"},
	{Type: "provider", LabelNames: []string{"name"}},
	{Type: "variable", LabelNames: []string{"name"}},
	{Type: "output", LabelNames: []string{"name"}},
	{Type: "module", LabelNames: []string{"name"}},
	{Type: "ephemeral", LabelNames: []string{"type", "name"}},
	{Type: "data", LabelNames: []string{"type", "name"}},
	{Type: "resource", LabelNames: []string{"type", "name"}},
}}

func (l *loader) readFile(path string, override bool) {
	src, diags := syntax.Read(path)
	l.report(diags)
	if diags.HasErrors() {
		return
	}
	l.changes.NoteSource("the file "+path, string(src))
	var file *hcl.File
	if strings.HasSuffix(path, ".json") {
		file, diags = syntax.ParseJSON(src, path, true)
	} else {
		file, diags = syntax.ParseNative(src, path)
	}
	l.report(diags)
	if diags.HasErrors() {
		l.sources[path] = &hcl.File{Bytes: blankUnparsed(src)}
		return
	}
	l.sources[path] = &hcl.File{Body: file.Body, Bytes: slices.Clone(src), Nav: file.Nav} // a copy, in which secrets are blanked

	content, rest, diags := file.Body.PartialContent(fileSchema)
	l.report(diags)
	l.checkUnknownBlocks(rest)
	for _, b := range content.Blocks {
		switch b.Type {
		case "terraform":
			l.addRequirements(b.Body, override)
			l.addStateSettings(b.Body, src)
		case "locals":
			l.addLocals(b.Body, override)
		case "moved":
			l.Moves = append(l.Moves, decodeMove(b))
		default:
			l.addBlock(b, override)
		}
	}
}

// checkUnknownBlocks passes over unknown block types, since Terraform keeps adding
// them, unless they look like a misspelling of one that matters here.
func (l *loader) checkUnknownBlocks(rest hcl.Body) {
	var known []string
	for _, header := range fileSchema.Blocks {
		known = append(known, header.Type)
	}
	check := func(name string, at hcl.Range) {
		if slices.Contains(known, name) || name == "removed" { // which is close to "moved"
			return
		}
		if meant := diag.Closest(name, known); meant != "" {
			l.report(diag.Errorf(&at, "Unsupported block type", "There is no block type %q.%s", name, diag.Offer(meant)))
		}
	}
	native, ok := rest.(*hclsyntax.Body)
	if !ok {
		attrs, _ := rest.JustAttributes() // a block type may repeat
		for _, attr := range inSourceOrder(attrs) {
			check(attr.Name, attr.NameRange)
		}
		return
	}
	for _, b := range native.Blocks {
		check(b.Type, b.TypeRange)
	}
	for _, name := range slices.Sorted(maps.Keys(native.Attributes)) {
		l.report(diag.Errorf(&native.Attributes[name].NameRange, "Unsupported argument",
			"An argument named %q is not expected outside a block. Values for variables belong in a .tfvars file.", name))
	}
}

func (l *loader) addBlock(b *hcl.Block, override bool) {
	added := &block{Block: b, layers: []hcl.Body{b.Body}}
	// What is wrong with a managed resource or a module call does not stop a run
	// that has no use for it.
	deferred := b.Type == "resource" || b.Type == "module"
	for i, label := range b.Labels {
		if hclsyntax.ValidIdentifier(label) {
			continue
		}
		if !deferred { // nothing can refer to a deferred one
			l.report(diag.Errorf(&b.LabelRanges[i], "Invalid "+b.Type+" name",
				"A name starts with a letter or an underscore, and has only letters, digits, underscores and dashes."))
		}
		return
	}
	addr := b.Type + "." + strings.Join(b.Labels, ".")
	if b.Type == "provider" {
		content, _, _ := b.Body.PartialContent(schemaOf([]string{"alias"})) // decoding repeats the errors
		alias, diags := constantString(content.Attributes["alias"])
		l.report(diags)
		if diags.HasErrors() {
			return
		}
		added.alias, addr = alias, "provider."+ProviderName{b.Labels[0], alias}.String()
	}

	base := l.byAddr[addr]
	// A default provider configuration exists without being written.
	orphan := base == nil && override && addr != "provider."+b.Labels[0]
	switch {
	case base != nil && override:
		base.layers = append(base.layers, b.Body)
	case base != nil && deferred:
		base.faults = duplicate(addr, b.DefRange, base.DefRange)
	case base != nil:
		l.report(duplicate(addr, b.DefRange, base.DefRange))
	case orphan && !deferred:
		l.report(missingBase(addr, b.DefRange))
	default:
		if orphan {
			added.faults = missingBase(addr, b.DefRange)
		}
		l.byAddr[addr] = added
		l.blocks = append(l.blocks, added)
	}
}

func (l *loader) addLocals(body hcl.Body, override bool) {
	attrs, diags := body.JustAttributes()
	l.report(diags)
	for _, attr := range inSourceOrder(attrs) {
		switch base := l.Locals[attr.Name]; {
		case base != nil && !override:
			l.report(duplicate("local."+attr.Name, attr.NameRange, base.NameRange))
		case base == nil && override:
			l.report(missingBase("local."+attr.Name, attr.NameRange))
		default:
			l.Locals[attr.Name] = attr
		}
	}
}

func duplicate(what string, at, first hcl.Range) hcl.Diagnostics {
	return diag.Errorf(&at, "Duplicate declaration", "%s is already declared at %s:%d.", what, first.Filename, first.Start.Line)
}

func missingBase(what string, at hcl.Range) hcl.Diagnostics {
	return diag.Errorf(&at, "Nothing to override", "An override file can only change what another file declares, and none declares %s.", what)
}

func inSourceOrder(attrs hcl.Attributes) []*hcl.Attribute {
	return slices.SortedFunc(maps.Values(attrs), func(a, b *hcl.Attribute) int {
		return a.Range.Start.Byte - b.Range.Start.Byte
	})
}

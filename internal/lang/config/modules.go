package config

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tflease/tflease/internal/leaf/diag"
)

// treeLimits bound a tree of calls. Modules that each call the next one twice
// make a tree that doubles with each level.
type treeLimits struct{ depth, calls int }

func defaultTreeLimits() treeLimits { return treeLimits{depth: 64, calls: 100_000} }

// moduleFolder is where a module's files are.
type moduleFolder struct {
	relative string // to the root's folder, as Terraform records it; may be absolute
	real     string // absolute, and free of symbolic links
}

// treeLoader reads the modules below a root. It reads each folder once, however
// many calls lead there.
type treeLoader struct {
	root     *Tree
	dir      string // the root's folder, as the user knows it
	limits   treeLimits
	manifest func() (manifest, hcl.Diagnostics)

	calls   int
	tooMany hcl.Diagnostics
	empty   *Module
	modules []*Module // those without errors
	real    map[string]string
	loaded  map[string]loadedModule // by real path
	checked map[binding]hcl.Diagnostics
}

type loadedModule struct {
	*Module
	diags hcl.Diagnostics
}

// binding is a call with the module that it leads to.
type binding struct {
	call   *ModuleCall
	module *Module
}

func newTreeLoader(root *Tree, dir, dataDir string, limits treeLimits) *treeLoader {
	return &treeLoader{
		root: root, dir: dir, limits: limits,
		manifest: sync.OnceValues(func() (manifest, hcl.Diagnostics) { return readManifest(dataDir) }),
		empty:    newModule(),
		modules:  []*Module{root.Module},
		real:     map[string]string{},
		loaded:   map[string]loadedModule{},
		checked:  map[binding]hcl.Diagnostics{},
	}
}

// load adds the root's descendants, and lists the modules that it read. A limit
// that is passed anywhere below one of the root's calls refuses all of that call.
func (l *treeLoader) load() []*Module {
	l.root.Children = map[string]*Tree{}
	for _, name := range slices.Sorted(maps.Keys(l.root.Calls)) {
		if refusal := l.addChild(l.root, name, 1); refusal != nil {
			child := l.root.Children[name]
			child.Module, child.Children, child.Faults, child.PastLimit = l.empty, nil, refusal, true
		}
	}
	return l.modules
}

// addChild reads the module of a call and those below it. It stops at the first
// limit that they pass, and returns the error for that.
func (l *treeLoader) addChild(parent *Tree, name string, depth int) hcl.Diagnostics {
	call := parent.Calls[name]
	t := &Tree{Module: l.empty, Shared: parent.Shared, Path: parent.Path.Child(name), Parent: parent, Call: call}
	parent.Children[name] = t
	l.calls++
	switch {
	case depth > l.limits.depth:
		return diag.Errorf(&call.Range, "Modules nested too deeply", "Modules may nest at most %d levels deep.", l.limits.depth)
	case l.calls > l.limits.calls:
		if l.tooMany == nil { // later calls are refused too, but are not the cause
			l.tooMany = diag.Errorf(&call.Range, "Too many modules",
				"A configuration may make at most %d module calls, counting those of each module every time that it is called.", l.limits.calls)
		}
		return l.tooMany
	}

	t.Faults = call.faults
	if t.Faults.HasErrors() {
		return nil
	}
	t.folder, t.Faults = l.find(t)
	if t.Faults.HasErrors() {
		return nil
	}
	for above := parent; above != nil; above = above.Parent {
		if above.folder.real == t.folder.real {
			return diag.Errorf(&call.Range, "Module calls itself", "%s leads back to the folder %s, so the calls would never end.", t.Path, t.folder.relative)
		}
	}
	t.PathModule = filepath.ToSlash(filepath.Clean(t.folder.relative))
	module, faults := l.moduleFor(t)
	t.Faults = faults
	if faults.HasErrors() {
		return nil
	}

	t.Module = module
	if len(t.Calls) > 0 {
		t.Children = make(map[string]*Tree, len(t.Calls))
	}
	for _, name := range slices.Sorted(maps.Keys(t.Calls)) {
		if refusal := l.addChild(t, name, depth+1); refusal != nil {
			return refusal
		}
	}
	return nil
}

// under joins a path to dir, unless it is absolute.
func under(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// find gives the folder that t's call leads to.
func (l *treeLoader) find(t *Tree) (moduleFolder, hcl.Diagnostics) {
	source, diags := t.Parent.callArgument(t.Call.source)
	if diags.HasErrors() {
		return moduleFolder{}, diags
	}
	version, diags := t.Parent.callArgument(t.Call.version)
	if diags.HasErrors() {
		return moduleFolder{}, diags
	}
	if path := strings.ReplaceAll(source, `\`, "/"); strings.HasPrefix(path, "./") || strings.HasPrefix(path, "../") {
		if version != "" {
			return moduleFolder{}, diag.Errorf(&t.Call.version.NameRange, "Invalid version constraint", "Only a module from a registry has a version, and %s is a local one.", t.Path)
		}
		return l.findLocal(t, filepath.Join(t.Parent.folder.relative, path))
	}

	installed, diags := l.manifest()
	if diags.HasErrors() {
		return moduleFolder{}, diags
	}
	relative, diags := installed.find(t, source, version)
	if diags.HasErrors() {
		return moduleFolder{}, diags
	}
	resolved, err := l.resolve(relative)
	if err != nil {
		return moduleFolder{}, needsInit(t, "Module not installed", "was installed in "+relative+", which cannot be read: "+cause(err))
	}
	return moduleFolder{relative, resolved}, nil
}

func (l *treeLoader) findLocal(t *Tree, relative string) (moduleFolder, hcl.Diagnostics) {
	resolved, err := l.resolve(relative)
	if err != nil {
		return moduleFolder{}, diag.Errorf(&t.Call.Range, "Unreadable module directory", "%s is in the folder %s, which cannot be read: %s.", t.Path, relative, cause(err))
	}
	// Terraform resolves the links in a local module's path.
	if resolved != under(l.root.Folder, relative) {
		relative, err = filepath.Rel(l.root.Folder, resolved)
		if err != nil {
			relative = resolved
		}
	}
	return moduleFolder{relative, resolved}, nil
}

// resolve gives the real path of one that is relative to the root's folder.
func (l *treeLoader) resolve(relative string) (resolved string, err error) {
	resolved = l.real[relative]
	if resolved == "" {
		resolved, err = filepath.EvalSymlinks(under(l.root.Folder, relative))
		l.real[relative] = resolved
	}
	return resolved, err
}

// cause is an error's text without the path.
func cause(err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return err.Error()
}

// callArgument evaluates the source or the version of a call in t. It is empty
// for a nil attribute.
func (t *Tree) callArgument(attr *hcl.Attribute) (string, hcl.Diagnostics) {
	if attr == nil {
		return "", nil
	}
	used := constants{values: map[constantName]cty.Value{}}
	val, diags := used.evaluate(t, attr.Expr)
	if diags.HasErrors() {
		return "", diags
	}
	for n := range used.values {
		if n.in == t.Root && n.kind == "var" {
			t.Root.Variables[n.name].Early = true
		}
	}
	val, err := convert.Convert(val, cty.String)
	switch {
	case err == nil && val.IsNull() && attr.Name == "version":
		return "", nil
	case err != nil || val.IsNull() || !val.IsKnown() || val.IsMarked():
		return "", diag.Errorf(attr.Expr.Range().Ptr(), "Invalid module "+attr.Name, "A module's %s must be a string that is neither sensitive nor ephemeral.", attr.Name)
	}
	return val.AsString(), nil
}

// moduleFor reads the module in t's folder, and checks t's call against it.
func (l *treeLoader) moduleFor(t *Tree) (*Module, hcl.Diagnostics) {
	m, ok := l.loaded[t.folder.real]
	if !ok {
		dir := under(l.dir, t.folder.relative)
		if resolved, _ := realPath(dir); resolved != t.folder.real { // l.dir is a link
			dir = t.folder.real
		}
		m.Module, m.diags = l.root.loadModule(dir, false)
		l.loaded[t.folder.real] = m
		if !m.diags.HasErrors() {
			l.modules = append(l.modules, m.Module)
		}
	}
	if m.diags.HasErrors() {
		return nil, m.diags
	}
	key := binding{t.Call, m.Module}
	diags, ok := l.checked[key]
	if !ok {
		diags = t.Call.check(t.Parent.Module, m.Module)
		l.checked[key] = diags
	}
	if diags.HasErrors() {
		return nil, diags
	}
	return m.Module, checkOwnProviders(t, m.Module)
}

// checkOwnProviders refuses a module that configures a provider, if its call or
// one above is repeated or has depends_on.
func checkOwnProviders(t *Tree, m *Module) hcl.Diagnostics {
	for _, block := range m.sortedProviders() {
		if block.empty {
			continue
		}
		for above := t; above.Call != nil; above = above.Parent {
			if c := above.Call; c.Count != nil || c.ForEach != nil || c.Enabled != nil || len(c.DependsOn) > 0 {
				return diag.Errorf(&c.Range, "Module is incompatible with count, for_each and depends_on",
					"%s configures a provider itself, at %s:%d, so no call that leads to it may have count, for_each, enabled or depends_on. Move that provider block to the root, and pass it in the argument providers.",
					t.Path, block.Range.Filename, block.Range.Start.Line)
			}
		}
		break
	}
	return nil
}

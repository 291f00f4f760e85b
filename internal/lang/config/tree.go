package config

import (
	"cmp"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/host/discover"
	"github.com/tflease/tflease/internal/lang/funcs"
	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
)

// Tree is a module at one place in the tree of calls. It does not change once
// [Read] has returned.
type Tree struct {
	*Module // the same for every call of one folder
	*Shared

	Path       addrs.Module
	Parent     *Tree            // nil for the root
	Call       *ModuleCall      // in Parent
	Children   map[string]*Tree // one for each of Calls
	PathModule string           // the value of path.module

	// Faults say why the module cannot be used, which is an error only if it is
	// needed. Module is then empty.
	Faults hcl.Diagnostics
	// PastLimit says that the fault is a module below that calls itself, or
	// calls that are too deep or too many.
	PastLimit bool

	folder moduleFolder
}

// Shared is what all the modules of a tree have in common.
type Shared struct {
	Root *Tree
	// Folder is the root module's folder, absolute and free of symbolic links.
	Folder string
	// Workspace is the value of terraform.workspace, and Cwd that of path.cwd.
	Workspace, Cwd string
	// Sources holds each file's text, for snippets. The defaults of sensitive
	// and ephemeral variables are blanked.
	Sources map[string]*hcl.File
	// Inputs are the values given for the root's variables.
	Inputs Inputs

	functions func() map[string]function.Function
	hosts     map[discover.Source]string
	versions  map[discover.Source][]Version
}

// Read reads the root module in dir, the values for its variables, and every
// module that it calls. The diagnostics are those of the root. The tree is never
// nil, so that its Sources can illustrate them.
func Read(dir string, environ []string, vars []VarArg) (*Tree, hcl.Diagnostics) {
	return read(dir, environ, vars, defaultTreeLimits())
}

func read(dir string, environ []string, vars []VarArg, limits treeLimits) (*Tree, hcl.Diagnostics) {
	root := &Tree{Module: newModule(), Shared: &Shared{Sources: map[string]*hcl.File{}, Inputs: Inputs{}}, PathModule: "."}
	root.Root = root
	root.functions = sync.OnceValue(func() map[string]function.Function { return funcs.Table(root.Folder, Marks) })
	dir, diags := root.locate(cmp.Or(dir, "."))
	if diags.HasErrors() {
		return root, diags
	}
	where := discover.Config{Dir: root.Folder, Environ: environ}
	root.Workspace = workspace(where)

	if !HasFiles(dir) {
		return root, diag.Errorf(nil, "No configuration files",
			"There is no .tf, .tf.json, .tofu, .tofu.json or .tflease.hcl file in %s. Use -chdir=DIR to say where the configuration is.", root.Folder)
	}
	if root.Module, diags = loadModule(dir, true, root.Sources); diags.HasErrors() {
		root.Calls = nil // so that each has a child
		return root, diags
	}
	inputs, more := root.readInputs(dir, environ, vars)
	root.Inputs = inputs
	diags = slices.Concat(diags, more, checkCLIArgs(where, vars))
	root.indexProviders(newTreeLoader(root, dir, where.DataDir(), limits).load())
	return root, diags
}

// locate works out where the root module is, and gives the name under which to
// read its folder: dir, unless joining a file's name to that would go astray.
func (t *Tree) locate(dir string) (string, hcl.Diagnostics) {
	cwd, err := os.Getwd()
	if err != nil {
		return "", diag.Errorf(nil, "Cannot find the working directory", "%s.", err)
	}
	if t.Folder, err = realPath(dir); err != nil {
		return "", diag.Errorf(nil, "Cannot read the configuration directory", "%s.", err)
	}
	t.Cwd = filepath.ToSlash(cwd)
	t.folder = moduleFolder{relative: ".", real: t.Folder}
	// Providers run in the folder and the command in cwd, so a path must suit both.
	if here, _ := realPath("."); here != t.Folder {
		t.PathModule = filepath.ToSlash(t.Folder)
	}
	if cleaned, _ := realPath(filepath.Clean(dir)); cleaned != t.Folder {
		return t.Folder, nil
	}
	return dir, nil
}

// realPath makes a path absolute as the system would follow it. filepath.Abs
// starts from $PWD, where ".." leads out of a link and not out of the folder.
func realPath(path string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil || filepath.IsAbs(path) {
		return path, err
	}
	if !filepath.IsLocal(path) && !strings.HasPrefix(path, "..") { // on Windows, \dir or C:dir
		return filepath.Abs(path)
	}
	cwd, err := os.Getwd()
	if err != nil {
		return "", err
	}
	if cwd, err = filepath.EvalSymlinks(cwd); err != nil {
		return "", err
	}
	return filepath.Join(cwd, path), nil
}

func workspace(where discover.Config) string {
	if name := where.Getenv("TF_WORKSPACE"); name != "" {
		return name
	}
	selected, _ := syntax.Read(filepath.Join(where.DataDir(), "environment")) // absent until one is selected
	return cmp.Or(strings.TrimSpace(string(selected)), "default")
}

// All yields t and every module below it, parents first and then by name.
func (t *Tree) All() iter.Seq[*Tree] {
	return func(yield func(*Tree) bool) { t.walk(yield) }
}

func (t *Tree) walk(yield func(*Tree) bool) bool {
	if !yield(t) {
		return false
	}
	for _, name := range slices.Sorted(maps.Keys(t.Children)) {
		if !t.Children[name].walk(yield) {
			return false
		}
	}
	return true
}

// Marks are the marks that values carry, which are those that providers give.
var Marks = funcs.Marks{Sensitive: provider.Sensitive, Ephemeral: provider.Ephemeral}

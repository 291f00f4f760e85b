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
	"github.com/tflease/tflease/internal/lang/funcs"
	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/nfc"
	"github.com/tflease/tflease/internal/leaf/registry"
	"github.com/tflease/tflease/internal/leaf/tfenv"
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
	PathModule string           // the value of path.module in Terraform: relative to the root's folder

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
	// Changes has the text that entered the run, and that go-cty has changed.
	Changes *nfc.Changes

	elsewhere        bool // the working directory is not Folder
	statePath        string
	statePathsDiffer bool

	functions func() map[string]function.Function
	hosts     map[registry.Source]string
	versions  map[registry.Source][]Version
}

// Read reads the root module in dir, the values for its variables, and every
// module that it calls. The diagnostics are those of the root. The tree is never
// nil, so that its Sources can illustrate them.
func Read(dir string, environ []string, vars []VarArg) (*Tree, hcl.Diagnostics) {
	return read(dir, environ, vars, defaultTreeLimits())
}

func read(dir string, environ []string, vars []VarArg, limits treeLimits) (*Tree, hcl.Diagnostics) {
	root := &Tree{Module: newModule(), Shared: &Shared{Sources: map[string]*hcl.File{}, Inputs: Inputs{}, Changes: new(nfc.Changes)}, PathModule: "."}
	root.Root = root
	root.functions = sync.OnceValue(func() map[string]function.Function { return root.Functions().Table() })
	dir, diags := root.locate(cmp.Or(dir, "."))
	if diags.HasErrors() {
		return root, diags
	}
	dataDir := tfenv.DataDir(environ, root.Folder)
	root.Workspace = workspace(environ, dataDir)

	if !HasFiles(dir) {
		return root, diag.Errorf(nil, "No configuration files",
			"There is no .tf, .tf.json, .tofu, .tofu.json or .tflease.hcl file in %s. Use -chdir=DIR to say where the configuration is.", root.Folder)
	}
	root.Module, diags = root.loadModule(dir, true)
	if diags.HasErrors() {
		root.Calls = nil // so that each has a child
		return root, diags
	}
	diags = append(diags, root.readInputs(dir, environ, vars)...)
	root.indexProviders(newTreeLoader(root, dir, dataDir, limits).load())
	return root, diags
}

// Functions gives the built-in functions as this configuration has them.
func (s *Shared) Functions() funcs.Library { return funcs.Library{Dir: s.Folder, Changes: s.Changes} }

// PathForCommand is PathModule in a form that also suits the command, which runs
// in the working directory: absolute, unless that is the root's folder.
func (t *Tree) PathForCommand() string {
	if t.elsewhere {
		return t.absolutePath()
	}
	return t.PathModule
}

func (t *Tree) absolutePath() string { return filepath.ToSlash(under(t.Folder, t.PathModule)) }

// locate works out where the root module is, and gives the name under which to
// read its folder: dir, unless joining a file's name to that would go astray.
func (t *Tree) locate(dir string) (string, hcl.Diagnostics) {
	cwd, err := os.Getwd()
	if err != nil {
		return "", diag.Errorf(nil, "Cannot find the working directory", "%s.", err)
	}
	t.Folder, err = realPath(dir)
	if err != nil {
		return "", diag.Errorf(nil, "Cannot read the configuration directory", "%s.", err)
	}
	t.Cwd = filepath.ToSlash(cwd)
	t.folder = moduleFolder{relative: ".", real: t.Folder}
	here, _ := realPath(".")
	t.elsewhere = here != t.Folder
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
	cwd, err = filepath.EvalSymlinks(cwd)
	if err != nil {
		return "", err
	}
	return filepath.Join(cwd, path), nil
}

func workspace(environ []string, dataDir string) string {
	if name := tfenv.Get(environ, "TF_WORKSPACE"); name != "" {
		return name
	}
	selected, _ := syntax.Read(filepath.Join(dataDir, "environment")) // absent until one is selected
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

// Package discover finds provider binaries where Terraform and OpenTofu put them.
// It downloads nothing, and writes only to the cache and to private folders.
package discover

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/host/cache"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/registry"
)

const initCommands = "`terraform init` or `tofu init`"

// Config says where to look.
type Config struct {
	Dir        string   // the configuration's folder; "" is the working directory
	PluginDirs []string // mirrors or flat folders; relative ones start at the working directory
	Environ    []string // as from os.Environ, which is not consulted

	// Read and Parse read a text file and parse native HCL, within the limits
	// that the configuration's own files have. New needs both.
	Read  func(path string) ([]byte, hcl.Diagnostics)
	Parse func(src []byte, filename string) (*hcl.File, hcl.Diagnostics)
}

// A Package is a provider that is ready to be started, or to be attached to.
type Package struct {
	Source   registry.Source
	Version  string   // "" if it is not known
	Path     string   // of the binary; absolute
	CacheDir string   // where to keep its schemas; "" for nowhere
	Warning  string   // what the user must be told, if it comes from dev_overrides
	Running  *Running // in place of Path, if it comes from TF_REATTACH_PROVIDERS
}

// A Finder finds the providers of one configuration. It is safe for concurrent use.
type Finder struct {
	places     []place
	pluginDirs []string
	overrides  []override
	running    map[registry.Source]*Running
	lockPath   string
	locks      map[registry.Source]lock
	cache      cache.Cache

	prepared sync.Map // from a candidate to a func() (Package, error)

	mu        sync.Mutex
	temporary []*guardian.Dir // archives that the cache could not take
}

// New reads the lock file and the CLI configuration, if there are any. It
// returns nil with any error. Otherwise the caller must call [Finder.Close].
func New(c Config) (*Finder, hcl.Diagnostics) {
	cli, diags := c.readCLIConfig(runtime.GOOS)
	f := &Finder{
		places:     c.places(runtime.GOOS, cli),
		pluginDirs: c.PluginDirs,
		overrides:  cli.overrides,
		lockPath:   filepath.Join(c.Dir, lockFileName),
		cache:      cache.Locate(c.Getenv, runtime.GOOS),
	}
	var more hcl.Diagnostics
	f.locks, more = c.readLocks(f.lockPath)
	diags = append(diags, more...)
	var err error
	f.running, err = parseReattach(c.Getenv("TF_REATTACH_PROVIDERS"))
	if err != nil {
		diags = append(diags, diag.Errorf(nil, "Invalid TF_REATTACH_PROVIDERS", "The variable cannot be used: %v.", err)...)
	}
	for _, dir := range c.PluginDirs {
		if _, err := readDir(dir); err != nil {
			diags = append(diags, diag.Errorf(nil, "Invalid plugin folder", "The plugin folder %q cannot be read: %v.", dir, err)...)
		}
	}
	if diags.HasErrors() {
		return nil, diags
	}
	return f, diags
}

// Close removes what was unpacked outside the cache. Call it once the providers
// have stopped.
func (f *Finder) Close() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, dir := range f.temporary {
		err = errors.Join(err, dir.Remove())
	}
	return err
}

// An explanation is an error in whole sentences, for a diagnostic's detail.
type explanation string

func (e explanation) Error() string { return string(e) }

func explain(format string, a ...any) error { return explanation(fmt.Sprintf(format, a...)) }

// Find returns the provider that TF_REATTACH_PROVIDERS or dev_overrides name.
// Otherwise it looks in the data folder, the plugin folders, the mirrors and the
// plugin cache, and takes the newest fitting version from the first of those that
// has one. If the lock file has an entry for the provider, only that version
// fits, and its hash is checked.
//
// The error is in whole sentences, and says what to do.
func (f *Finder) Find(source registry.Source, constraints Constraints) (Package, error) {
	if running := f.running[source.Key()]; running != nil {
		return Package{Source: source, Running: running}, nil
	}
	for _, o := range f.overrides {
		if o.source.Key() == source.Key() {
			return o.find()
		}
	}
	want, err := f.request(source, constraints)
	if err != nil {
		return Package{}, err
	}
	for _, place := range f.places {
		var best *candidate
		for _, root := range place.roots {
			found, _ := want.scan(root) // notFound shows the error, if no other root has the provider.
			for _, c := range found {
				if c.problem == "" && want.fits(c) && (best == nil || c.betterThan(*best)) {
					best = &c
				}
			}
		}
		if best != nil {
			once, _ := f.prepared.LoadOrStore(*best, sync.OnceValues(func() (Package, error) { return f.prepare(*best) }))
			return once.(func() (Package, error))()
		}
	}
	return Package{}, f.notFound(want)
}

// InPluginDirs lists, in order, the providers that the plugin folders have a
// release of for this platform. One from a flat folder has only a type.
func (f *Finder) InPluginDirs() []registry.Source {
	var all []registry.Source
	usable := func(c candidate) bool { return c.problem == "" && Constraints(nil).admit(c.version) }
	for _, dir := range f.pluginDirs {
		names, _ := fs.Glob(os.DirFS(dir), "*/*/*") // It fails only on a bad pattern.
		for _, name := range names {
			if source, err := registry.ParseSource(name); err == nil {
				if found, _ := scanVersions(filepath.Join(dir, name), source); slices.ContainsFunc(found, usable) {
					all = append(all, source)
				}
			}
		}
		found, _ := flatCandidates(dir) // New has read the folder.
		for _, c := range found {
			if usable(c) {
				all = append(all, c.source)
			}
		}
	}
	slices.SortFunc(all, func(a, b registry.Source) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(all)
}

// A request is what one call of Find accepts.
type request struct {
	sources []registry.Source
	fits    func(candidate) bool
	text    string
}

func (f *Finder) request(source registry.Source, constraints Constraints) (request, error) {
	var locked []registry.Source
	var conflict error
	for _, s := range source.FullAddresses() {
		switch entry, ok := f.locks[s]; {
		case !ok:
		case constraints.hold(entry.version):
			locked = append(locked, s)
		default:
			conflict = explain("%s fixes %s at version %s, but the configuration asks for %q.\n\n"+
				"Run `terraform init -upgrade` or `tofu init -upgrade` to choose another version.",
				f.lockPath, s, entry.version, constraints)
		}
	}
	if len(locked) > 0 {
		return request{
			sources: locked,
			fits:    func(c candidate) bool { return !c.unversioned && c.version == f.locks[c.source].version },
			text:    fmt.Sprintf("%s %s (the version in %s)", locked[0], f.locks[locked[0]].version, f.lockPath),
		}, nil
	}
	want := request{
		sources: source.FullAddresses(),
		fits: func(c candidate) bool {
			return (!c.unversioned || len(constraints) == 0) && constraints.admit(c.version)
		},
		text: source.String(),
	}
	if len(constraints) > 0 {
		want.text += fmt.Sprintf(" (%s)", constraints)
	}
	return want, conflict
}

func (r request) scan(root root) (all []candidate, err error) {
	for _, source := range r.sources {
		if root.offers(source) {
			found, scanErr := root.scan(source)
			all, err = append(all, found...), cmp.Or(scanErr, err)
		}
	}
	return all, err
}

// notFound says what each root holds of the provider, and what to do.
func (f *Finder) notFound(want request) error {
	var list strings.Builder
	for _, place := range f.places {
		for _, root := range place.roots {
			found, err := want.scan(root)
			if root.flat && len(found) == 0 {
				continue // The folder is listed as a mirror.
			}
			fmt.Fprintf(&list, "\n  %s (%s)", root.dir, place.kind)
			var notes []string
			for _, c := range found {
				notes = append(notes, c.describe())
			}
			if len(notes) > 0 {
				fmt.Fprintf(&list, ": has %s", strings.Join(slices.Compact(notes), ", "))
			} else if _, statErr := os.Stat(root.dir); os.IsNotExist(statErr) {
				list.WriteString(": does not exist")
			} else if !slices.ContainsFunc(want.sources, root.offers) {
				list.WriteString(": its include and exclude leave this provider out")
			}
			if err != nil {
				fmt.Fprintf(&list, ": %v", err)
			}
		}
	}
	source := want.sources[0]
	return explain("The provider %s was not found in:%s\n\nRun %s in the configuration's folder, or give -plugin-dir a folder that holds %s.",
		want.text, &list, initCommands, filepath.Join(source.String(), "VERSION", platform, binaryName(source)))
}

func (c candidate) describe() string {
	switch {
	case c.unversioned:
		return fmt.Sprintf("a binary of unknown version (name it %s_vVERSION)", binaryName(c.source))
	case c.form == packed:
		return fmt.Sprintf("%s (packed)", c.version)
	case c.problem != "":
		return fmt.Sprintf("%s (%s)", c.version, c.problem)
	}
	return c.version.String()
}

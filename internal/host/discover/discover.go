// Package discover finds provider binaries where Terraform and OpenTofu put them.
// It downloads nothing and writes nothing.
package discover

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"golang.org/x/mod/sumdb/dirhash"
)

const initCommands = "`terraform init` or `tofu init`"

// Config says where to look.
type Config struct {
	Dir        string   // the configuration's folder; "" is the working directory
	PluginDirs []string // unpacked mirrors; relative ones start at the working directory
	Environ    []string // as from os.Environ, which is not consulted

	// Read and Parse read a text file and parse native HCL, within the limits
	// that the configuration's own files have. New needs both.
	Read  func(path string) ([]byte, hcl.Diagnostics)
	Parse func(src []byte, filename string) (*hcl.File, hcl.Diagnostics)
}

// A Package is a provider on disk.
type Package struct {
	Source  Source // with its host
	Version string
	Path    string // of the binary; absolute
}

// A Finder finds the providers of one configuration. It is safe for concurrent use.
type Finder struct {
	places   []place
	lockPath string
	locks    map[Source]lock
	hashes   sync.Map // a package's real folder -> func() (string, error)
}

// New reads the lock file, if there is one. It returns nil with any error.
func New(c Config) (*Finder, hcl.Diagnostics) {
	f := &Finder{places: c.places(runtime.GOOS), lockPath: filepath.Join(c.Dir, lockFileName)}
	var diags hcl.Diagnostics
	f.locks, diags = c.readLocks(f.lockPath)
	for _, dir := range c.PluginDirs {
		if _, err := readDir(dir); err != nil {
			diags = diags.Append(&hcl.Diagnostic{
				Severity: hcl.DiagError,
				Summary:  "Invalid plugin folder",
				Detail:   fmt.Sprintf("The plugin folder %q cannot be read: %v.", dir, err),
			})
		}
	}
	if diags.HasErrors() {
		return nil, diags
	}
	return f, diags
}

// An explanation is an error in whole sentences, for a diagnostic's detail.
type explanation string

func (e explanation) Error() string { return string(e) }

func explain(format string, a ...any) error { return explanation(fmt.Sprintf(format, a...)) }

// Find looks in the data folder, the plugin folders, the plugin cache and the
// implied mirrors, and takes the newest fitting version from the first of those
// that has one. If the lock file has an entry for the provider, only that version
// fits, and Find reads the whole package, once, to check its hash.
//
// The error is in whole sentences, and says what to do.
func (f *Finder) Find(source Source, constraints Constraints) (Package, error) {
	want, err := f.request(source, constraints)
	if err != nil {
		return Package{}, err
	}
	for _, place := range f.places {
		var best *candidate
		for _, root := range place.roots {
			found, _ := want.scan(root) // notFound shows the error, if it comes to that
			for _, c := range found {
				if c.binary != "" && want.fits(c) && (best == nil || c.version.compare(best.version) > 0) {
					best = &c
				}
			}
		}
		if best != nil {
			return f.verify(*best)
		}
	}
	return Package{}, f.notFound(want)
}

// A request is what one call of Find may settle for.
type request struct {
	sources []Source
	fits    func(candidate) bool
	text    string
}

func (f *Finder) request(source Source, constraints Constraints) (request, error) {
	var locked []Source
	var conflict error
	for _, s := range source.meanings() {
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
			fits:    func(c candidate) bool { return c.version == f.locks[c.source].version },
			text:    fmt.Sprintf("%s %s (the version in %s)", locked[0], f.locks[locked[0]].version, f.lockPath),
		}, nil
	}
	want := request{
		sources: source.meanings(),
		fits:    func(c candidate) bool { return constraints.admit(c.version) },
		text:    source.String(),
	}
	if len(constraints) > 0 {
		want.text += fmt.Sprintf(" (%s)", constraints)
	}
	return want, conflict
}

func (r request) scan(root string) (all []candidate, err error) {
	for _, source := range r.sources {
		found, scanErr := scan(root, source)
		all = append(all, found...)
		if scanErr != nil {
			err = scanErr
		}
	}
	return all, err
}

// verify checks c against the lock file.
func (f *Finder) verify(c candidate) (Package, error) {
	// Links are resolved once, so that the package that runs is the one that was hashed.
	dir, err := filepath.EvalSymlinks(c.path)
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return Package{}, explain("The package in %s cannot be read: %v.", c.path, err)
	}
	pkg := Package{Source: c.source, Version: string(c.version), Path: filepath.Join(dir, c.binary)}
	allowed := f.locks[c.source].hashes
	if len(allowed) == 0 {
		return pkg, nil
	}
	if !slices.ContainsFunc(allowed, func(hash string) bool { return strings.HasPrefix(hash, "h1:") }) {
		return Package{}, explain("%s has no h1: hash for %s, so the package in %s cannot be checked and will not be run.\n\n"+
			"Run %s to add one.", f.lockPath, c.source, c.path, initCommands)
	}
	once, _ := f.hashes.LoadOrStore(dir, sync.OnceValues(func() (string, error) { return hashPackage(dir) }))
	hash, err := once.(func() (string, error))()
	if err != nil {
		return Package{}, explain("The package in %s cannot be checked against %s: %v.", c.path, f.lockPath, err)
	}
	if !slices.Contains(allowed, hash) {
		return Package{}, explain("The package of %s %s in %s does not match any checksum in %s, so it will not be run. Its hash is %s.\n\n"+
			"It was changed after it was installed, or the lock file was made on another platform. "+
			"Run %s to install it again, or `terraform providers lock -platform=%s` to record this platform.",
			c.source, c.version, c.path, f.lockPath, hash, initCommands, platform)
	}
	return pkg, nil
}

func hashPackage(dir string) (string, error) {
	files, err := dirhash.DirFiles(dir, "")
	if err != nil {
		return "", err
	}
	return dirhash.Hash1(files, func(name string) (io.ReadCloser, error) {
		path := filepath.Join(dir, name)
		if err := regularFile(path); err != nil {
			return nil, err
		}
		return os.Open(path)
	})
}

// notFound says what each root holds of the provider, and what to do.
func (f *Finder) notFound(want request) error {
	var list strings.Builder
	var packed *candidate
	for _, place := range f.places {
		for _, root := range place.roots {
			found, err := want.scan(root)
			var notes []string
			for _, c := range found {
				switch {
				case c.packed:
					notes = append(notes, fmt.Sprintf("%s (packed)", c.version))
					if packed == nil && want.fits(c) {
						packed = &c
					}
				case c.problem != "":
					notes = append(notes, fmt.Sprintf("%s (%s)", c.version, c.problem))
				default:
					notes = append(notes, string(c.version))
				}
			}
			fmt.Fprintf(&list, "\n  %s (%s)", root, place.kind)
			if len(notes) > 0 {
				fmt.Fprintf(&list, ": has %s", strings.Join(notes, ", "))
			} else if _, statErr := os.Stat(root); os.IsNotExist(statErr) {
				list.WriteString(": does not exist")
			}
			if err != nil {
				fmt.Fprintf(&list, ": %v", err)
			}
		}
	}

	source := want.sources[0]
	advice := fmt.Sprintf("Run %s in the configuration's folder, or give -plugin-dir a folder that holds %s.",
		initCommands, filepath.Join(source.dirIn(""), "VERSION", platform, source.binaryName()))
	if packed != nil {
		advice = fmt.Sprintf("A packed provider cannot be run. Run %s with -plugin-dir=%s in the configuration's folder, or unzip %s into %s.",
			initCommands, packed.root, packed.path, filepath.Join(packed.source.dirIn(packed.root), string(packed.version), platform))
	}
	return explain("The provider %s was not found in:%s\n\n%s", want.text, &list, advice)
}

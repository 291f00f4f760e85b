package discover

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/apparentlymart/go-versions/versions"

	"github.com/tflease/tflease/internal/leaf/registry"
)

const (
	platform     = runtime.GOOS + "_" + runtime.GOARCH
	binaryPrefix = "terraform-provider-"
)

// A form is how a package is stored.
type form int

const (
	unpacked form = iota // a folder of its own
	packed               // a zip archive
	bare                 // a binary in a flat folder
)

// A candidate is one version of a provider in one root.
type candidate struct {
	source      registry.Source
	version     versions.Version
	unversioned bool // a bare binary whose name gives no version
	form        form
	path        string // of the folder, archive or binary
	binary      string // the name, in an unpacked one
	problem     string // why an unpacked one cannot run
}

// betterThan prefers the newer, and then the one that needs no unpacking.
func (c candidate) betterThan(other candidate) bool {
	if c.version.Same(other.version) {
		return other.form == packed && c.form != packed
	}
	return c.version.GreaterThan(other.version)
}

func binaryName(s registry.Source) string { return binaryPrefix + s.Type }

// scan lists the versions of source in r. A root that does not exist has none.
func (r root) scan(source registry.Source) (found []candidate, err error) {
	if r.flat {
		return scanFlat(r.dir, source)
	}
	dirs := []string{r.dir}
	for _, names := range [][]string{{source.Host, source.DisplayHost()}, {source.Namespace}, {source.Type}} {
		var next []string
		for _, dir := range dirs {
			paths, listErr := entriesNamed(dir, names)
			next, err = append(next, paths...), errors.Join(err, listErr)
		}
		dirs = next
	}
	for _, dir := range dirs {
		more, listErr := scanVersions(dir, source)
		found, err = append(found, more...), errors.Join(err, listErr)
	}
	return found, err
}

// entriesNamed returns the paths in dir that have one of the names, in any letter case.
func entriesNamed(dir string, names []string) (paths []string, err error) {
	entries, err := readDir(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case errors.Is(err, fs.ErrPermission): // We may be allowed through it all the same.
		return []string{filepath.Join(dir, names[0])}, nil
	}
	for _, entry := range entries {
		for _, name := range names {
			if strings.EqualFold(entry.Name(), name) {
				paths = append(paths, filepath.Join(dir, entry.Name()))
				break
			}
		}
	}
	return paths, err
}

// scanVersions reads a folder HOST/NAMESPACE/TYPE.
func scanVersions(dir string, source registry.Source) (found []candidate, err error) {
	entries, err := readDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if v, ok := parseVersion(entry.Name()); ok {
			c := candidate{source: source, version: v, path: filepath.Join(dir, entry.Name(), platform)}
			c.binary, c.problem = binaryIn(c.path, source)
			found = append(found, c)
		} else if c, ok := fileCandidate(dir, entry.Name()); ok && c.form == packed && c.source.Type == source.Type {
			c.source = source
			found = append(found, c)
		}
	}
	return found, err
}

// scanFlat goes by type alone, since nothing in a flat folder names a namespace.
func scanFlat(dir string, source registry.Source) (found []candidate, err error) {
	all, err := flatCandidates(dir)
	for _, c := range all {
		if c.source.Type == source.Type {
			c.source = source
			found = append(found, c)
		}
	}
	return found, err
}

func flatCandidates(dir string) (found []candidate, err error) {
	entries, err := readDir(dir)
	for _, entry := range entries {
		if c, ok := fileCandidate(dir, entry.Name()); ok && regularFile(c.path) == nil {
			found = append(found, c)
		}
	}
	return found, err
}

var (
	archiveName = regexp.MustCompile(`(?i)^` + binaryPrefix + `([^_.]+)_([^_]+)_` + platform + `\.zip$`)
	bareName    = regexp.MustCompile(`(?i)^` + binaryPrefix + `([^_.]+)(?:_v?([^_]+?)(?:_x\d)?)?(?:\.exe)?$`)
)

// fileCandidate reads the name of an archive or a binary. Its source has only a type.
func fileCandidate(dir, name string) (c candidate, ok bool) {
	c = candidate{form: packed, path: filepath.Join(dir, name)}
	m := archiveName.FindStringSubmatch(name)
	if m == nil {
		c.form, m = bare, bareName.FindStringSubmatch(name)
	}
	if m == nil {
		return c, false
	}
	c.source.Type, c.unversioned = strings.ToLower(m[1]), m[2] == ""
	c.version, ok = parseVersion(m[2])
	return c, ok || c.unversioned
}

// binaryIn picks a package's executable by name, as Terraform does.
func binaryIn(dir string, source registry.Source) (binary, problem string) {
	entries, err := readDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if target, err := os.Readlink(dir); err == nil {
			return "", fmt.Sprintf("a link to %s, which is gone", target)
		}
		return "", "not for " + platform
	}
	if err != nil {
		return "", err.Error()
	}
	for _, entry := range entries {
		rest, ok := strings.CutPrefix(entry.Name(), binaryName(source))
		if ok && !entry.IsDir() && (rest == "" || rest[0] == '_' || rest[0] == '.') {
			return entry.Name(), ""
		}
	}
	return "", "no file named " + binaryName(source)
}

// readDir is os.ReadDir, except that a file in a folder's place is named as such on every system.
func readDir(dir string) ([]os.DirEntry, error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder", dir)
	}
	return os.ReadDir(dir)
}

package discover

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

const platform = runtime.GOOS + "_" + runtime.GOARCH

// A candidate is one version of a provider in one root.
type candidate struct {
	source  Source
	version version
	root    string
	path    string // the package's folder, or its archive
	packed  bool
	binary  string
	problem string // why an unpacked one cannot run
}

func (s Source) dirIn(root string) string { return filepath.Join(root, s.Host, s.Namespace, s.Type) }
func (s Source) binaryName() string       { return "terraform-provider-" + s.Type }

// scan lists the versions of source in root. A root that does not exist has none.
func scan(root string, source Source) ([]candidate, error) {
	dir := source.dirIn(root)
	entries, err := readDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var found []candidate
	for _, entry := range entries {
		c := candidate{source: source, root: root, path: filepath.Join(dir, entry.Name())}
		name := entry.Name()
		if rest, ok := strings.CutPrefix(name, source.binaryName()+"_"); ok {
			if name, c.packed = strings.CutSuffix(rest, "_"+platform+".zip"); !c.packed {
				continue
			}
		}
		var ok bool
		if c.version, _, ok = parseVersion(name); !ok {
			continue
		}
		if !c.packed {
			c.path = filepath.Join(c.path, platform)
			c.binary, c.problem = binaryIn(c.path, source)
		}
		found = append(found, c)
	}
	return found, err
}

// binaryIn picks a package's executable by name, as Terraform does.
func binaryIn(dir string, source Source) (binary, problem string) {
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
		rest, ok := strings.CutPrefix(entry.Name(), source.binaryName())
		if ok && !entry.IsDir() && (rest == "" || rest[0] == '_' || rest[0] == '.') {
			return entry.Name(), ""
		}
	}
	return "", "no file named " + source.binaryName()
}

// readDir is os.ReadDir, except that a file in a folder's place is named as such on every system.
func readDir(dir string) ([]os.DirEntry, error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder", dir)
	}
	return os.ReadDir(dir)
}

package funcs

import (
	"encoding/base64"
	"errors"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/hashicorp/go-cty-funcs/filesystem"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// A folder is where relative paths start. Terraform makes it the working
// directory. tflease cannot, since the command runs in the user's.
type folder struct {
	path string
	limits
}

// newFolder resolves symbolic links, so that ".." leads out of the folder and not
// out of a link to it.
func newFolder(path string, l limits) folder {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return folder{path, l}
}

func (d folder) join(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(d.path, name)
}

// resolve is join, after expanding a leading ~.
func (d folder) resolve(name string) (string, error) {
	expanded, err := filesystem.Pathexpand(cty.StringVal(name))
	if err != nil {
		return "", faultf(0, "cannot expand ~").quoting("%v", err)
	}
	return d.join(expanded.AsString()), nil
}

// absPath starts from $PWD if that names the folder, links and all, as Terraform's
// abspath does.
func (d folder) absPath(args []string) (string, error) {
	if cwd, err := os.Getwd(); err == nil && newFolder(cwd, d.limits).path == d.path {
		d.path = cwd
	}
	abs, err := filepath.Abs(d.join(args[0]))
	return filepath.ToSlash(abs), err
}

// errIrregular refuses a pipe or a device, since reading one need never end.
var errIrregular = errors.New("not a regular file")

// find returns the path of a regular file, or "" if nothing has that name.
func (d folder) find(name string) (string, error) {
	full, err := d.resolve(name)
	if err != nil {
		return "", err
	}
	switch info, err := os.Stat(full); {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", unreadable(err)
	case info.IsDir():
		return "", faultf(0, "a directory, not a file").quoting("%q", full)
	case !info.Mode().IsRegular():
		return full, errIrregular
	}
	return full, nil
}

func unreadable(err error) error { return faultf(0, "cannot read the file").quoting("%v", err) }

func (d folder) open(name string) (*os.File, error) {
	full, err := d.find(name)
	switch {
	case errors.Is(err, errIrregular): // Terraform would read it
		return nil, unsupportedf("%s", err).quoting("%q", full)
	case err != nil:
		return nil, err
	case full == "":
		return nil, faultf(0, "no such file").quoting("%q", name)
	}
	f, err := os.Open(full)
	if err != nil {
		return nil, unreadable(err)
	}
	return f, nil
}

func (d folder) read(name string) ([]byte, error) {
	f, err := d.open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // Only read.
	return d.readAtMost(f)
}

func (d folder) text(args []string) (string, error) {
	raw, err := d.read(args[0])
	if err == nil && !utf8.Valid(raw) {
		return "", faultf(0, "the file is not UTF-8 text, which only filebase64 and the file hashes can read").quoting("%q", args[0])
	}
	return string(raw), err
}

func (d folder) base64(args []string) (string, error) {
	raw, err := d.read(args[0])
	return base64.StdEncoding.EncodeToString(raw), err
}

// hashFunc streams the file, which may therefore be of any size.
func (d folder) hashFunc(newHash func() hash.Hash, encode func([]byte) string) function.Function {
	return stringFunc(func(args []string) (string, error) {
		f, err := d.open(args[0])
		if err != nil {
			return "", err
		}
		defer f.Close() //nolint:errcheck // Only read.
		h := newHash()
		if _, err := io.Copy(h, f); err != nil {
			return "", unreadable(err)
		}
		return encode(h.Sum(nil)), nil
	}, "path")
}

func (d folder) existsFunc() function.Function {
	return typedFunc(cty.Bool, stringParams("path"), nil, func(args []cty.Value) (cty.Value, error) {
		full, err := d.find(args[0].AsString())
		if errors.Is(err, errIrregular) {
			err = faultf(0, "%s", err).quoting("%q", full)
		}
		return cty.BoolVal(full != ""), err
	})
}

func (d folder) setFunc() function.Function {
	return typedFunc(cty.Set(cty.String), stringParams("path", "pattern"), nil, func(args []cty.Value) (cty.Value, error) {
		// The part before the first wildcard may lead upwards, which an fs.FS forbids.
		lead, pattern := doublestar.SplitPattern(path.Join(".", args[1].AsString()))
		tree := &boundedFS{FS: os.DirFS(filepath.Join(d.join(args[0].AsString()), lead)), limit: d.dirEntries}
		names, err := doublestar.Glob(tree, portablePattern(pattern))
		if err != nil {
			return cty.NilVal, faultf(1, "not a valid pattern").quoting("%q", args[1].AsString())
		}
		if tree.entries > tree.limit {
			return cty.NilVal, unsupportedf("the search passed the limit of %d directory entries; a symbolic link may form a loop", tree.limit)
		}
		files := cty.NewValueSet(cty.String)
		for _, name := range names {
			if info, err := fs.Stat(tree.FS, name); err == nil && info.Mode().IsRegular() {
				files.Add(cty.StringVal(path.Join(lead, name)))
			}
		}
		return cty.SetValFromValueSet(files), nil
	})
}

// patternPart matches an escape, a character class, or the end of alternatives
// whose last one is empty.
var patternPart = regexp.MustCompile(`\\.|\[[!^]?\]?(?:\\.|[^\]])*\]|[{,]\}`)

// classPart matches an escape, or what a character class may hold unescaped.
var classPart = regexp.MustCompile(`\\.|[\]{},]`)

// portablePattern rewrites what doublestar reads correctly only after v4.10.0: an
// empty last alternative as in {.bak,}, and a class such as []a] or [{,}].
func portablePattern(pattern string) string {
	return patternPart.ReplaceAllStringFunc(pattern, func(part string) string {
		switch part[0] {
		case '\\':
			return part
		case '[':
			return classPart.ReplaceAllStringFunc(part[:len(part)-1], func(member string) string {
				return `\` + strings.TrimPrefix(member, `\`)
			}) + "]"
		}
		return part[:1] + ",}"
	})
}

// boundedFS shows only empty directories once it has listed more entries than
// its limit.
type boundedFS struct {
	fs.FS
	entries, limit int
}

func (b *boundedFS) Stat(name string) (fs.FileInfo, error) { return fs.Stat(b.FS, name) }

func (b *boundedFS) ReadDir(name string) ([]fs.DirEntry, error) {
	if b.entries > b.limit {
		return nil, nil
	}
	// Opening a pipe to list it would wait for a writer.
	if info, err := b.Stat(name); err != nil || !info.IsDir() {
		return nil, err
	}
	list, err := fs.ReadDir(b.FS, name)
	b.entries += len(list)
	return list, err
}

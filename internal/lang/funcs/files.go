package funcs

import (
	"encoding/base64"
	"errors"
	"hash"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/leaf/nfc"
)

// A folder is where relative paths start. Terraform makes it the working
// directory. tflease cannot, since the command runs in the user's.
type folder struct {
	path string
	limits
	changes *nfc.Changes
}

// newFolder resolves symbolic links, so that ".." leads out of the folder and not
// out of a link to it.
func newFolder(path string, l limits) folder {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return folder{path: path, limits: l}
}

func (d folder) join(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(d.path, name)
}

// expandHome replaces a leading ~ with the user's home folder.
func expandHome(name string) (string, error) {
	rest, found := strings.CutPrefix(name, "~")
	if !found {
		return name, nil
	}
	if rest != "" && rest[0] != '/' && rest[0] != '\\' {
		return "", faultf(0, "cannot expand ~ to another user's home folder")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, rest), nil
	}
	account, err := user.Current() // a service may have no HOME
	if err != nil {
		return "", unsupportedf("cannot expand ~, since the home folder is not known")
	}
	return filepath.Join(account.HomeDir, rest), nil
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
	name, err := expandHome(name)
	if err != nil {
		return "", err
	}
	full := d.join(name)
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
	text := string(raw)
	d.changes.Note("a file that an expression reads", text)
	return text, err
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

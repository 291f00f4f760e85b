// Package secretdir puts files that hold secrets into a folder, and takes them
// away again, also on behalf of a process that was killed.
//
// All of its records are in a stage, a folder of our own inside the target:
//
//	target/cert.pem              a hard link to the next line
//	target/STAGE/v2/cert.pem     one folder for each version of the files
//	target/STAGE/current -> v2
//	target/STAGE/held            says that the stage is locked while it is in use
//
// So the stage's path is enough to tell our files from others in the target.
package secretdir

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

const (
	prefix        = "tflease-"
	heldFile      = "held"
	currentLink   = "current"
	versionPrefix = "v"
)

// NewName returns a name for a private folder that [Sweep] recognises.
func NewName() string { return prefix + rand.Text()[:12] }

// Hold keeps [Sweep] away from a folder until release is called or this process
// ends. Several processes may hold one folder.
func Hold(dir string) (release func(), err error) {
	unlock, err := lock(dir, shared)
	if err != nil {
		return nil, err
	}
	// The mark comes second, so that a folder is never swept before it is locked.
	if err := mark(dir); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// mark follows no link that stands in the mark's place.
func mark(dir string) error {
	file, err := os.OpenFile(filepath.Join(dir, heldFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return file.Close()
}

// Sweep removes this user's folders in parent that were held by processes which
// have all ended. What it cannot remove is left for the next call.
func Sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(strings.TrimPrefix(entry.Name(), "."), prefix) {
			continue
		}
		dir := filepath.Join(parent, entry.Name())
		if info, err := entry.Info(); err != nil || !ours(info) {
			continue
		}
		if _, err := os.Lstat(filepath.Join(dir, heldFile)); err != nil {
			continue
		}
		if unlock, err := lock(dir, exclusive); err == nil {
			_ = Remove(dir)
			unlock()
		}
	}
}

// Remove removes a private folder and all that is in it. If it is a stage, the
// files that it has put in its target go first.
func Remove(dir string) error {
	target, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return os.RemoveAll(dir)
	}
	defer func() { _ = target.Close() }()
	s := stage{target, filepath.Base(dir)}
	for name := range s.placed() {
		if err := target.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err // The stage stays, so that a later call still knows the files.
		}
	}
	return target.RemoveAll(s.name)
}

// A stage is opened for one operation. Paths are relative to the target, which
// keeps a user who may write there from leading us elsewhere by a link.
type stage struct {
	target *os.Root
	name   string
}

// link is what a file of the target points to while it is being switched.
func (s stage) link(name string) string { return filepath.Join(s.name, currentLink, name) }

// versions is a pattern for the folders of the versions.
func (s stage) versions() string { return s.name + "/" + versionPrefix + "[0-9]*" }

// placed returns the names of the files in the target that this stage has put there.
func (s stage) placed() map[string]bool {
	names := map[string]bool{}
	files, _ := fs.Glob(s.target.FS(), s.versions()+"/*")
	for _, file := range files {
		name := path.Base(file)
		if to, _ := s.target.Readlink(name); to == s.link(name) || s.sameFile(name, file) {
			names[name] = true
		}
	}
	return names
}

func (s stage) sameFile(a, b string) bool {
	infoA, errA := s.target.Lstat(a)
	infoB, errB := s.target.Lstat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

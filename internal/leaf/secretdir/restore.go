package secretdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// This file makes good what a cleaner of temporary files deletes during a long run.

// A Claim is a private folder that is made again if it has been deleted.
type Claim struct {
	Path string

	info    fs.FileInfo // of the folder, whose lock keeps its inode from being reused
	release func()
}

// Restore makes sure that the folder exists and is held. The first call takes a
// folder that it finds for ours. Later ones refuse any that another has made.
func (c *Claim) Restore() error {
	info, err := os.Lstat(c.Path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.Mkdir(c.Path, 0o700); err != nil {
			return err
		}
		c.Release()
		info, err = os.Lstat(c.Path)
	}
	switch {
	case err != nil:
		return err
	case c.info != nil && os.SameFile(info, c.info):
		return mark(c.Path)
	case c.info != nil:
		return errNotOurs(c.Path)
	}
	release, err := Hold(c.Path)
	if err == nil {
		c.info, c.release = info, release
	}
	return err
}

// Release lets go of the folder, and leaves it as it is.
func (c *Claim) Release() {
	if c.info != nil {
		c.release()
		c.info = nil
	}
}

func errNotOurs(path string) error {
	return fmt.Errorf("%q exists, and this run did not make it", path)
}

// restore puts back what the stage lacks of the current version, so that it again
// tells our files in the target from others.
func (f *Files) restore(s stage) error {
	if f.current == "" {
		return nil
	}
	if err := s.mkVersion(f.current); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	for name, content := range f.contents {
		file := filepath.Join(s.name, f.current, name)
		_, err := s.target.Lstat(file)
		switch {
		case err == nil:
		case f.remembers(s, name):
			err = s.target.Link(name, file)
		default:
			err = f.create(s, file, content)
		}
		if err != nil {
			return err
		}
	}
	if !hasSymlinks {
		return nil
	}
	if err := s.target.Symlink(f.current, filepath.Join(s.name, currentLink)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// remembers reports, without the stage's help, whether the target's file is the one
// that we put there. The content counts too, since an inode's number may be reused.
func (f *Files) remembers(s stage, name string) bool {
	info, err := s.target.Lstat(name)
	if err != nil || !info.Mode().IsRegular() || !os.SameFile(info, f.infos[name]) {
		return false
	}
	content, err := s.target.ReadFile(name)
	return err == nil && string(content) == f.contents[name]
}

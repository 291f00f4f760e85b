package secretdir

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// Files are the files that one stage has put in its target.
type Files struct {
	Stage string      // the path of a folder in the target that only we write to
	Mode  fs.FileMode // of each file
	Owner *Owner      // nil for this process's
	// Exclusive says that the target is our own too, so that whatever stands at a
	// file's path may be replaced. Programs rewrite their credentials files.
	Exclusive bool

	last     int                    // the highest version so far
	current  string                 // the version that the target shows
	contents map[string]string      // of that version, by name
	infos    map[string]fs.FileInfo // of its files
	claim    Claim                  // on the stage
}

// An Owner is a user and a group. Either is -1 to leave it as it is.
type Owner struct{ UID, GID int }

// Check reports why files of these names could not be written.
func (f *Files) Check(names []string) error {
	return f.withStage(func(s stage) error {
		if err := f.checkFree(s, names); err != nil {
			return err
		}
		trial := filepath.Join(s.name, "trial")
		defer func() { _ = s.target.Remove(trial) }()
		return f.create(s, trial, "")
	})
}

// Write makes the target hold these contents, by name, and no other file of ours.
// A reader sees all the files change at one moment, and one whose content stays
// is not touched. After an error, the next call starts again. Whatever has been
// deleted from the stage, or with it, is made again.
func (f *Files) Write(contents map[string]string) error {
	return f.withStage(func(s stage) error {
		if err := f.checkFree(s, slices.Sorted(maps.Keys(contents))); err != nil {
			return err
		}
		f.last++
		version := versionPrefix + strconv.Itoa(f.last)
		changed, err := f.draft(s, version, contents)
		if err != nil {
			_ = s.target.RemoveAll(filepath.Join(s.name, version)) // It goes with the stage at the latest.
			return err
		}
		previous := f.current
		if err := f.switchTo(s, version, contents, changed); err != nil {
			return err
		}
		// The previous version stays, for a reader that is still following a link into it.
		return s.prune(previous, version)
	})
}

// Remove is the function [Remove] for the stage. It also knows the files of a stage
// that has been deleted.
func (f *Files) Remove() error {
	defer f.claim.Release()
	var errs []error
	_ = f.inTarget(func(s stage) error { // Without a target, there are no files.
		for name := range f.contents {
			if f.remembers(s, name) {
				errs = append(errs, s.target.Remove(name))
			}
		}
		return nil
	})
	return errors.Join(append(errs, Remove(f.Stage))...)
}

// withStage calls do once the stage is whole.
func (f *Files) withStage(do func(stage) error) error {
	f.claim.Path = f.Stage
	if err := f.claim.Restore(); err != nil {
		return err
	}
	return f.inTarget(func(s stage) error {
		if err := f.restore(s); err != nil {
			return err
		}
		return do(s)
	})
}

func (f *Files) inTarget(do func(stage) error) error {
	target, err := os.OpenRoot(filepath.Dir(f.Stage))
	if err != nil {
		return err
	}
	return errors.Join(do(stage{target, filepath.Base(f.Stage)}), target.Close())
}

func (f *Files) checkFree(s stage, names []string) error {
	placed := s.placed()
	for _, name := range names {
		if _, err := s.target.Lstat(name); err == nil && !placed[name] && !f.Exclusive {
			return errNotOurs(filepath.Join(s.target.Name(), name))
		}
	}
	return nil
}

// draft makes a version's folder, and returns the names that must change in the target.
func (f *Files) draft(s stage, version string, contents map[string]string) (changed []string, err error) {
	folder := filepath.Join(s.name, version)
	if err := s.mkVersion(version); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		file, old := filepath.Join(folder, name), filepath.Join(s.name, f.current, name)
		if was, ok := f.contents[name]; ok && was == contents[name] && s.sameFile(name, old) {
			err = s.target.Link(old, file)
		} else {
			changed, err = append(changed, name), f.create(s, file, contents[name])
		}
		if err != nil {
			return nil, err
		}
	}
	return changed, nil
}

func (s stage) mkVersion(version string) error {
	folder := filepath.Join(s.name, version)
	if err := s.target.Mkdir(folder, 0o700); err != nil {
		return err
	}
	// Whoever may read a file must be able to follow its link during a switch.
	return errors.Join(s.target.Chmod(s.name, 0o711), s.target.Chmod(folder, 0o711))
}

func (f *Files) create(s stage, name, content string) error {
	file, err := s.target.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if f.Owner != nil {
		err = file.Chown(f.Owner.UID, f.Owner.GID)
	}
	if err == nil {
		err = file.Chmod(f.Mode)
	}
	if err == nil {
		_, err = file.WriteString(content)
	}
	return errors.Join(err, file.Close())
}

// switchTo changes what the target shows. Only one name can be renamed at a time,
// so for a moment each file is a symbolic link through the stage's link to its
// current version, and that one is renamed.
func (f *Files) switchTo(s stage, version string, contents map[string]string, changed []string) error {
	placed := s.placed()
	if f.Exclusive {
		for name := range f.contents {
			placed[name] = true
		}
	}
	var gone []string
	for name := range placed {
		if _, stays := contents[name]; !stays {
			gone = append(gone, name)
		}
	}
	put := func(name string, link func(at string) error) error {
		if !placed[name] && !f.Exclusive {
			placed[name] = true
			return link(name) // Unlike a rename, this cannot overwrite another's file.
		}
		return s.replace(name, link)
	}
	if hasSymlinks {
		for _, name := range slices.Concat(changed, gone) {
			if err := put(name, func(at string) error { return s.target.Symlink(s.link(name), at) }); err != nil {
				return err
			}
		}
		if err := s.replace(filepath.Join(s.name, currentLink), func(at string) error { return s.target.Symlink(version, at) }); err != nil {
			return err
		}
	}
	f.current, f.contents, f.infos = version, contents, map[string]fs.FileInfo{}
	for name := range contents {
		f.infos[name], _ = s.target.Lstat(filepath.Join(s.name, version, name)) // nil is the same as no file
	}
	for _, name := range changed {
		if err := put(name, func(at string) error { return s.target.Link(filepath.Join(s.name, version, name), at) }); err != nil {
			return err
		}
	}
	for _, name := range gone {
		if err := s.target.RemoveAll(name); err != nil {
			return err
		}
	}
	return nil
}

// replace makes a link in the stage, and renames it to name.
func (s stage) replace(name string, link func(at string) error) error {
	next := filepath.Join(s.name, "next")
	if err := s.target.RemoveAll(next); err != nil {
		return err
	}
	if err := link(next); err != nil {
		return err
	}
	return s.target.Rename(next, name)
}

// prune removes all versions but those to keep.
func (s stage) prune(keep ...string) error {
	versions, err := fs.Glob(s.target.FS(), s.versions())
	for _, version := range versions {
		if !slices.Contains(keep, filepath.Base(version)) {
			err = errors.Join(err, s.target.RemoveAll(version))
		}
	}
	return err
}

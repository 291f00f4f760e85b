package environ

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/leaf/secretdir"
)

// Folder is where a run keeps the files that hold secrets. The guardian removes
// them if this process dies. The zero value is ready for use, and keeps them
// private. It is safe for concurrent use.
type Folder struct {
	// BaseNames are the names that the user chose for files, by variable.
	BaseNames map[string]string
	// Dir is the user's folder for the files. Without one, a new one is made.
	Dir   string
	Mode  fs.FileMode // 0 for 0600
	Owner *Owner      // nil for this process's

	mu      sync.Mutex
	made    []*guardian.Dir // in order
	private string
	parent  *secretdir.Claim // of the files' folder, unless that is Dir
	files   *secretdir.Files
	names   map[string]string // of the files, by variable
}

// forOthers reports whether another user is meant to read the files.
func (f *Folder) forOthers() bool { return f.Owner != nil || f.Mode&0o077 != 0 }

// parents lists where a new folder may go, those in memory first.
func parents(forOthers bool) []string {
	var dirs []string
	if dir := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(dir) && !forOthers { // nobody else may enter it
		dirs = append(dirs, dir)
	}
	if runtime.GOOS == "linux" {
		dirs = append(dirs, "/dev/shm")
	}
	return append(dirs, os.TempDir())
}

// Prepare removes the files of runs whose processes were all killed, and checks
// that this run can write its own. Call it before anything is opened.
func (f *Folder) Prepare() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, parent := range parents(false) {
		secretdir.Sweep(parent)
	}
	if f.Dir == "" && f.Owner == nil {
		return nil
	}
	if err := f.openFiles(); err != nil {
		return err
	}
	return f.files.Check(slices.Sorted(maps.Values(f.BaseNames)))
}

// Path returns a folder that only this user can enter, for any other secrets.
func (f *Folder) Path() (path string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.private == "" {
		f.private, err = f.mkdirTemp(false)
	}
	return f.private, err
}

func (f *Folder) mkdirTemp(forOthers bool) (string, error) {
	var errs []error
	for _, parent := range parents(forOthers) {
		path, err := f.mkdir(filepath.Join(parent, secretdir.NewName()))
		if err == nil {
			return path, nil
		}
		errs = append(errs, err)
	}
	return "", errors.Join(errs...)
}

func (f *Folder) mkdir(path string) (string, error) {
	dir, err := guardian.MkdirPrivateAt(path)
	if err != nil {
		return "", err
	}
	f.made = append(f.made, dir)
	return dir.Path, nil
}

// openFiles makes the folder for the files, and the stage in it, on first use.
func (f *Folder) openFiles() error {
	if f.files != nil {
		return nil
	}
	target := f.Dir
	if target == "" {
		parent, err := f.mkdirTemp(f.forOthers())
		if err != nil {
			return err
		}
		f.parent, target = &secretdir.Claim{Path: parent}, filepath.Join(parent, "files")
	}
	if err := f.makeTarget(target); err != nil {
		return err
	}
	secretdir.Sweep(target)
	stage, err := f.mkdir(filepath.Join(target, "."+secretdir.NewName()))
	if err != nil {
		return err
	}
	f.files = &secretdir.Files{Stage: stage, Mode: cmp.Or(f.Mode, 0o600), Owner: f.Owner, Exclusive: f.Dir == ""}
	f.names = map[string]string{}
	return nil
}

// makeTarget makes the folder for the files, unless it is there.
func (f *Folder) makeTarget(target string) error {
	if f.parent != nil {
		if err := f.parent.Restore(); err != nil {
			return err
		}
		if err := os.Chmod(f.parent.Path, f.folderMode()); err != nil {
			return err
		}
	}
	return mkdirAll(filepath.Clean(target), f.folderMode())
}

func (f *Folder) folderMode() fs.FileMode {
	if f.forOthers() {
		return 0o755
	}
	return 0o700
}

// mkdirAll is os.MkdirAll without the umask, which could shut the files' readers out.
func mkdirAll(path string, mode fs.FileMode) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
		return err
	}
	if err := mkdirAll(filepath.Dir(path), mode); err != nil {
		return err
	}
	if err := os.MkdirAll(path, mode); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

// Write writes the settings that are meant for files, and returns their paths by
// variable. A later call keeps the paths, and switches all files that change at once.
func (f *Folder) Write(settings Settings) (map[string]string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	paths, contents := map[string]string{}, map[string]string{}
	for _, variable := range slices.Sorted(maps.Keys(settings)) {
		s := settings[variable]
		if !s.file || s.null {
			continue
		}
		if err := f.openFiles(); err != nil {
			return nil, fmt.Errorf("the file for %s: %w", variable, err)
		}
		name := f.name(variable)
		paths[variable], contents[name] = filepath.Join(filepath.Dir(f.files.Stage), name), s.text
	}
	if f.files == nil {
		return paths, nil
	}
	err := f.makeTarget(filepath.Dir(f.files.Stage)) // it may have been deleted
	if err == nil {
		err = f.files.Write(contents)
	}
	if err != nil {
		return nil, fmt.Errorf("the files: %w", err)
	}
	return paths, nil
}

// name gives a variable's file its name if it has none, and returns it.
func (f *Folder) name(variable string) string {
	if f.names[variable] == "" {
		// The number keeps apart the names that a file system would take for one.
		numbered := fmt.Sprintf("%d-%.64s", len(f.names)+1, strings.Map(portable, variable))
		f.names[variable] = cmp.Or(f.BaseNames[variable], numbered)
	}
	return f.names[variable]
}

func portable(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}

// Remove deletes the files, and the folders but for Dir.
func (f *Folder) Remove() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var errs []error
	if f.files != nil {
		errs = append(errs, f.files.Remove())
	}
	if f.parent != nil {
		defer f.parent.Release()
	}
	for _, dir := range slices.Backward(f.made) {
		errs = append(errs, dir.Remove())
	}
	return errors.Join(errs...)
}

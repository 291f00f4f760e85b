package environ

import (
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
)

// Folder is a private folder for files that hold secrets. It is made on first
// use, and the guardian removes it if this process dies. The zero value is ready
// for use, and it is safe for concurrent use.
type Folder struct {
	// BaseNames are the names that the user chose for files, by variable.
	BaseNames map[string]string

	mu    sync.Mutex
	dir   *guardian.Dir
	paths map[string]string // by variable
}

// parents lists where the folder may go, those in memory first.
func parents() []string {
	var dirs []string
	if dir := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(dir) {
		dirs = append(dirs, dir)
	}
	if runtime.GOOS == "linux" {
		dirs = append(dirs, "/dev/shm")
	}
	return append(dirs, os.TempDir())
}

// Path returns the folder's path.
func (f *Folder) Path() (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.create(); err != nil {
		return "", err
	}
	return f.dir.Path, nil
}

func (f *Folder) create() error {
	if f.dir != nil {
		return nil
	}
	var errs []error
	for _, parent := range parents() {
		var err error
		if f.dir, err = guardian.MkdirPrivate(parent); err == nil {
			f.paths = map[string]string{}
			return nil
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// Write writes the settings that are meant for files, and returns their paths by
// variable. A later call replaces each file atomically at the same path, and
// replaces none until all the new contents are written.
func (f *Folder) Write(settings Settings) (map[string]string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	drafts := map[string]string{}
	defer func() {
		for _, draft := range drafts {
			_ = os.Remove(draft) // it goes with the folder at the latest
		}
	}()
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if s := settings[name]; s.file && !s.null {
			var err error
			if drafts[name], err = f.draft(name, s.text); err != nil {
				return nil, fmt.Errorf("the file for %s: %w", name, err)
			}
		}
	}

	written := map[string]string{}
	for name, path := range f.paths {
		var err error
		if draft, ok := drafts[name]; ok {
			written[name], err = path, os.Rename(draft, path)
		} else if err = os.Remove(path); errors.Is(err, fs.ErrNotExist) {
			err = nil // the value was null last time too
		}
		if err != nil {
			return nil, fmt.Errorf("the file for %s: %w", name, err)
		}
	}
	return written, nil
}

// draft gives a variable its path if it has none, and writes content to a
// temporary file, whose path it returns.
func (f *Folder) draft(name, content string) (string, error) {
	if err := f.create(); err != nil {
		return "", err
	}
	if f.paths[name] == "" {
		// The number keeps apart the names that a file system would take for one.
		path := filepath.Join(f.dir.Path, fmt.Sprintf("%d-%.64s", len(f.paths)+1, strings.Map(portable, name)))
		if base := f.BaseNames[name]; base != "" {
			path = filepath.Join(f.dir.Path, "files", base)
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return "", err
		}
		f.paths[name] = path
	}
	file, err := os.CreateTemp(f.dir.Path, ".draft-")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(content)
	return file.Name(), errors.Join(err, file.Close())
}

func portable(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}

// Remove deletes the folder and all in it. It does nothing if there is none.
func (f *Folder) Remove() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dir == nil {
		return nil
	}
	return f.dir.Remove()
}

package environ

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/tflease/tflease/internal/host/guardian"
)

// Folder is a private folder for files that hold secrets. The zero value is
// ready for use: the folder is made when the first file is written, and the
// guardian removes it if this process dies.
type Folder struct {
	dir   *guardian.Dir
	files int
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

func (f *Folder) create() error {
	var errs []error
	for _, parent := range parents() {
		var err error
		if f.dir, err = guardian.MkdirPrivate(parent); err == nil {
			return nil
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (f *Folder) write(name, content string) (string, error) {
	if f.dir == nil {
		if err := f.create(); err != nil {
			return "", err
		}
	}
	// The number keeps apart the names that a file system would take for one.
	f.files++
	path := filepath.Join(f.dir.Path, fmt.Sprintf("%d-%.64s", f.files, strings.Map(portable, name)))
	return path, os.WriteFile(path, []byte(content), 0o600)
}

func portable(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}

// Remove deletes the folder and all in it. It does nothing if there is none.
func (f *Folder) Remove() error {
	if f.dir == nil {
		return nil
	}
	return f.dir.Remove()
}

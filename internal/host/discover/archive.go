package discover

import (
	"archive/zip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tflease/tflease/internal/host/cache"
	"github.com/tflease/tflease/internal/host/guardian"
)

// maxUnpacked is several times the size of the largest real provider.
const maxUnpacked = 8 << 30

// unpack checks the archive at path against the lock file, and returns the path
// of the binary in an unpacked copy.
func (f *Finder) unpack(c candidate, path string) (binary string, err error) {
	hashes, err := f.hash(path, hashArchive)
	if err != nil {
		return "", explain("The archive %s cannot be read: %v.", c.path, err)
	}
	h1, zh, _ := strings.Cut(hashes, " ")
	if allowed := f.locks[c.source].hashes; len(allowed) > 0 && !slices.Contains(allowed, h1) && !slices.Contains(allowed, zh) {
		return "", f.mismatch(c, h1)
	}
	dir, ok := f.unpackInCache(path, h1)
	if !ok {
		dir, err = f.unpackForThisRun(path, h1)
		if err != nil {
			return "", explain("The archive %s cannot be unpacked: %v.", c.path, err)
		}
	}
	name, problem := binaryIn(dir, c.source)
	if problem != "" {
		return "", explain("The archive %s cannot be used: %s.", c.path, problem)
	}
	return filepath.Join(dir, name), nil
}

// unpackInCache reuses an earlier copy if its files still have the hash h1.
func (f *Finder) unpackInCache(archive, h1 string) (dir string, ok bool) {
	parent := f.cache.Folder(cache.KeyOf(h1))
	if parent == "" {
		return "", false
	}
	dir = filepath.Join(parent, "package")
	intact := func() bool {
		hash, err := f.hash(dir, hashFiles)
		return err == nil && hash == h1
	}
	if intact() {
		return dir, true
	}
	scratch, err := os.MkdirTemp(parent, "partial-")
	if err != nil {
		return "", false
	}
	defer os.RemoveAll(scratch) //nolint:errcheck // Pruning gets what is left.
	fresh := filepath.Join(scratch, "fresh")
	if extract(archive, fresh, h1) != nil {
		return "", false
	}
	// The rename fails if there is a copy: a damaged one, or one that another run has just made.
	if os.Rename(fresh, dir) == nil || intact() {
		return dir, true
	}
	_ = os.Rename(dir, filepath.Join(scratch, "damaged"))
	return dir, os.Rename(fresh, dir) == nil
}

func (f *Finder) unpackForThisRun(archive, h1 string) (dir string, err error) {
	private, err := guardian.MkdirForPlugin()
	if err != nil {
		return "", err
	}
	f.mu.Lock()
	f.temporary = append(f.temporary, private)
	f.mu.Unlock()
	return private.Path, extract(archive, private.Path, h1)
}

// extract unpacks an archive whose files must have the hash h1.
func extract(archive, dir, h1 string) error {
	files, err := openArchive(archive)
	if err != nil {
		return err
	}
	defer files.Close() //nolint:errcheck // only read from
	if err := os.CopyFS(dir, files); err != nil {
		return err
	}
	// An archive that was made on Windows marks nothing as executable.
	binaries, _ := fs.Glob(files, binaryPrefix+"*")
	for _, name := range binaries {
		if err := os.Chmod(filepath.Join(dir, name), 0o700); err != nil {
			return err
		}
	}
	hash, err := hashFiles(dir)
	if err == nil && hash != h1 {
		return errors.New("it changed while it was being read")
	}
	return err
}

func openArchive(path string) (*zip.ReadCloser, error) {
	if err := regularFile(path); err != nil {
		return nil, err
	}
	files, err := zip.OpenReader(path)
	if err != nil {
		return nil, err
	}
	left := uint64(maxUnpacked)
	for _, file := range files.File {
		switch {
		case file.UncompressedSize64 > left:
			err = fmt.Errorf("it holds more than %d GiB", maxUnpacked>>30)
		case !filepath.IsLocal(file.Name) || !file.Mode().IsRegular() && !file.Mode().IsDir():
			err = fmt.Errorf("its entry %q is not a plain file or folder inside it", file.Name)
		}
		if err != nil {
			return nil, errors.Join(err, files.Close())
		}
		left -= file.UncompressedSize64
	}
	return files, nil
}

// hashArchive returns the h1: hash of an archive's files and, after a space, the
// zh: hash of the archive itself.
func hashArchive(path string) (string, error) {
	files, err := openArchive(path)
	if err != nil {
		return "", err
	}
	defer files.Close() //nolint:errcheck // only read from
	// dirhash.HashZip would count the entries for folders, which an unpacked copy lacks.
	var names []string
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	h1, err := dirhash.Hash1(names, func(name string) (io.ReadCloser, error) { return files.Open(name) })
	if err != nil {
		return "", err
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // only read from
	zh := sha256.New()
	_, err = io.Copy(zh, file)
	return fmt.Sprintf("%s zh:%x", h1, zh.Sum(nil)), err
}

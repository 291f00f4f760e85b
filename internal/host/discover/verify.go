package discover

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tflease/tflease/internal/host/cache"
)

// prepare checks c against the lock file, and unpacks it if need be.
func (f *Finder) prepare(c candidate) (Package, error) {
	// Links are resolved once, so that the package that runs is the one that was hashed.
	path, err := filepath.EvalSymlinks(c.path)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return Package{}, explain("The package in %s cannot be read: %v.", c.path, err)
	}
	pkg := Package{Source: c.source, Path: filepath.Join(path, c.binary), CacheDir: f.cache.Folder(cache.Fingerprint(path))}
	if !c.unversioned {
		pkg.Version = c.version.String()
	}
	if c.form == packed {
		pkg.Path, err = f.unpack(c, path)
	} else {
		err = f.verify(c, path)
	}
	if err != nil {
		return Package{}, err
	}
	return pkg, nil
}

// verify checks the folder or bare binary at path.
func (f *Finder) verify(c candidate, path string) error {
	allowed := f.locks[c.source].hashes
	if len(allowed) == 0 {
		return nil
	}
	if !slices.ContainsFunc(allowed, func(hash string) bool { return strings.HasPrefix(hash, "h1:") }) {
		return explain("%s has no h1: hash for %s, so the package in %s cannot be checked and will not be run.\n\n"+
			"Run %s to add one.", f.lockPath, c.source, c.path, initCommands)
	}
	hash, err := f.hash(path, hashFiles)
	if err != nil {
		return explain("The package in %s cannot be checked against %s: %v.", c.path, f.lockPath, err)
	}
	if slices.Contains(allowed, hash) {
		return nil
	}
	if c.form != bare {
		return f.mismatch(c, hash)
	}
	// The flat folder may be the whole package, unzipped.
	if hash, err := f.hash(filepath.Dir(path), hashFiles); err == nil && slices.Contains(allowed, hash) {
		return nil
	}
	return explain("The binary %s does not match any checksum of %s %s in %s, so it will not be run.\n\n"+
		"A checksum covers every file of a release, its licence too. Put the release's zip archive in the folder instead.",
		c.path, c.source, c.version, f.lockPath)
}

func (f *Finder) mismatch(c candidate, hash string) error {
	return explain("The package of %s %s in %s does not match any checksum in %s, so it will not be run. Its hash is %s.\n\n"+
		"It was changed after it was installed, or the lock file was made on another platform. "+
		"Run %s to install it again, or `terraform providers lock -platform=%s` to record this platform.",
		c.source, c.version, c.path, f.lockPath, hash, initCommands, platform)
}

// hash returns what compute gives for path, from the cache if nothing there has changed.
func (f *Finder) hash(path string, compute func(path string) (string, error)) (string, error) {
	fingerprint := cache.Fingerprint(path)
	dir, key := f.cache.Folder(fingerprint), fingerprint.For("hash")
	if hash, ok := cache.Read(dir, key); ok {
		return string(hash), nil
	}
	hash, err := compute(path)
	if err == nil && cache.Fingerprint(path) == fingerprint {
		cache.Write(dir, key, []byte(hash))
	}
	return hash, err
}

// hashFiles returns the h1: hash of a folder, or of a package that is one file.
func hashFiles(path string) (string, error) {
	dir, files := filepath.Dir(path), []string{filepath.Base(path)}
	if regularFile(path) != nil {
		var err error
		files, err = dirhash.DirFiles(path, "")
		if err != nil {
			return "", err
		}
		dir = path
	}
	return dirhash.Hash1(files, func(name string) (io.ReadCloser, error) {
		path := filepath.Join(dir, name)
		if err := regularFile(path); err != nil {
			return nil, err
		}
		return os.Open(path)
	})
}

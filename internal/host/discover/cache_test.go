package discover

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/host/cache"
)

func (s *site) useCache() { s.Environ = append(s.Environ, "TFLEASE_CACHE_DIR="+s.path("ours")) }

// awaitFingerprint waits until what is at path is old enough to be cached.
func awaitFingerprint(path string) {
	for cache.Fingerprint(path) == "" {
		time.Sleep(5 * time.Millisecond)
	}
}

// damageCache changes the last byte of every file in the cache, and counts them.
func (s *site) damageCache() (files int) {
	must(s.t, filepath.WalkDir(s.path("ours"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		files++
		content, err := os.ReadFile(path)
		must(s.t, err)
		content[len(content)-1]++
		return os.WriteFile(path, content, 0o600)
	}))
	return files
}

func TestHashIsCached(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.useCache()
	binary := s.install(data, terraform, "1.0.0")
	dir := filepath.Dir(binary)
	s.lock(entry(terraform, "1.0.0", s.hash(binary)))
	awaitFingerprint(dir)
	s.finds("", binary)
	if _, err := s.finder().hash(dir, func(string) (string, error) { return "", fs.ErrInvalid }); err != nil {
		t.Error("a second run read the package again")
	}

	if s.damageCache() != 1 {
		t.Error("the cache should hold one file")
	}
	s.finds("", binary)

	// It is the package's hash that is cached, and not the lock file's verdict.
	s.lock(entry(terraform, "1.0.0", "h1:other"))
	s.refuses("", "does not match any checksum")

	s.lock(entry(terraform, "1.0.0", s.hash(binary)))
	before, err := os.Stat(binary)
	must(t, err)
	must(t, os.WriteFile(binary, []byte("6.6.6"), 0o700))
	must(t, os.Chtimes(binary, before.ModTime(), before.ModTime()))
	s.refuses("", "does not match any checksum")
	awaitFingerprint(dir)
	s.refuses("", "does not match any checksum")
}

func TestHashOfAChangingPackageIsNotCached(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.useCache()
	binary := s.install(data, terraform, "1.0.0")
	awaitFingerprint(binary)
	_, err := s.finder().hash(binary, func(string) (string, error) { return "h1:torn", os.WriteFile(binary, nil, 0o700) })
	must(t, err)
	if s.damageCache() != 0 {
		t.Error("the hash was cached")
	}
}

// pack makes a packed mirror's archive, with no file marked as executable, and returns its hashes.
func (s *site) pack(dir string, names ...string) (h1, zh string) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, name := range names {
		file, err := w.Create(name)
		must(s.t, err)
		if !strings.HasSuffix(name, "/") {
			_, err = io.WriteString(file, "packed")
			must(s.t, err)
			s.write(filepath.Join("contents", name), "packed")
		}
	}
	must(s.t, w.Close())
	awaitFingerprint(s.write(dir+"/terraform-provider-fake_1.0.0_"+platform+".zip", archive.String()))
	return s.hash(s.path("contents/any")), fmt.Sprintf("zh:%x", sha256.Sum256(archive.Bytes()))
}

const packedDir = "mirror/" + terraform + "/acme/fake"

func packedSite(t *testing.T) (s *site, h1, zh string) {
	s = newSite(t)
	s.PluginDirs = []string{s.path("mirror")}
	h1, zh = s.pack(packedDir, "terraform-provider-fake_v1.0.0", "docs/", "docs/LICENSE")
	return s, h1, zh
}

// unpacks returns the binary, which must be whole and executable.
func (s *site) unpacks(f *Finder) string {
	s.t.Helper()
	pkg, err := f.Find(fake, nil)
	content, _ := os.ReadFile(pkg.Path)
	if string(content) != "packed" {
		s.t.Errorf("Find = %+v, %v, and the binary holds %q", pkg, err, content)
	} else if info, _ := os.Stat(pkg.Path); runtime.GOOS != "windows" && info.Mode()&0o100 == 0 {
		s.t.Errorf("the binary's mode is %v", info.Mode())
	}
	return pkg.Path
}

func TestPackedMirror(t *testing.T) {
	t.Parallel()
	s, h1, zh := packedSite(t)
	s.useCache()
	s.lock(entry(terraform, "1.0.0", "h1:other", "zh:00"))
	s.refuses("", "does not match any checksum", h1)

	s.lock(entry(terraform, "1.0.0", "h1:another platform", zh))
	binary := s.unpacks(s.finder())
	first, err := os.Stat(binary)
	must(t, err)
	s.lock(entry(terraform, "1.0.0", h1))
	second, err := os.Stat(s.unpacks(s.finder()))
	if err != nil || !os.SameFile(first, second) || !strings.HasPrefix(binary, s.path("ours")) {
		t.Errorf("%s was not kept in the cache: %v", binary, err)
	}

	awaitFingerprint(filepath.Dir(binary))
	s.unpacks(s.finder()) // This caches the copy's hash.
	must(t, os.WriteFile(binary, []byte("hacked"), 0o700))
	s.unpacks(s.finder())
	s.damageCache()
	s.unpacks(s.finder())
	must(t, os.Remove(binary))
	s.unpacks(s.finder())
	must(t, os.RemoveAll(s.path("ours")))
	s.unpacks(s.finder())

	s.lock("")
	s.finds("", s.install("mirror", terraform, "1.0.0"))
}

func TestPackedMirrorWithNoCache(t *testing.T) {
	t.Parallel()
	s, _, _ := packedSite(t)
	for _, setting := range []string{"off", s.write("a file", "")} {
		s.Environ = append(s.Environ, "TFLEASE_CACHE_DIR="+setting)
		f := s.finder()
		binary := s.unpacks(f)
		must(t, f.Close())
		if _, err := os.Stat(filepath.Dir(binary)); !os.IsNotExist(err) {
			t.Errorf("with the cache at %s, Close left %s", setting, binary)
		}
	}
}

func TestRunsUnpackAtOnce(t *testing.T) {
	t.Parallel()
	s, _, _ := packedSite(t)
	s.useCache()
	var runs sync.WaitGroup
	for range 8 {
		f := s.finder()
		runs.Go(func() { s.unpacks(f) })
	}
	runs.Wait()
	if left, _ := filepath.Glob(s.path("ours/*/*/partial-*")); left != nil {
		t.Errorf("left behind: %v", left)
	}
}

func TestArchives(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.PluginDirs = []string{s.path("mirror")}
	s.pack("mirror", "terraform-provider-fake")
	s.unpacks(s.finder())
	s.pack("mirror", "inner/terraform-provider-fake")
	s.refuses("", "no file named terraform-provider-fake")
	s.pack("mirror", "terraform-provider-fake", "../outside")
	s.refuses("", `"../outside" is not a plain file or folder inside it`)
}

package cache

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLocate(t *testing.T) {
	home := t.TempDir()
	for _, c := range []struct{ goos, environ, want string }{
		{"linux", "", ""},
		{"linux", "HOME=~", "~/.cache/tflease/providers"},
		{"linux", "HOME=~/missing", ""},
		{"linux", "HOME=~ XDG_CACHE_HOME=~/x", "~/x/tflease/providers"},
		{"linux", "HOME=~ XDG_CACHE_HOME=relative", "~/.cache/tflease/providers"},
		{"linux", "HOME=~ TFLEASE_CACHE_DIR=~/mine", "~/mine/providers"},
		{"linux", "HOME=~ TFLEASE_CACHE_DIR=off", ""},
		{"darwin", "HOME=~", "~/Library/Caches/tflease/providers"},
		{"windows", "LOCALAPPDATA=~", "~/tflease/providers"},
	} {
		environ := map[string]string{}
		for entry := range strings.FieldsSeq(c.environ) {
			name, value, _ := strings.Cut(entry, "=")
			environ[name] = strings.Replace(value, "~", home, 1)
		}
		got := Locate(func(name string) string { return environ[name] }, c.goos)
		if string(got) != filepath.FromSlash(strings.Replace(c.want, "~", home, 1)) {
			t.Errorf("on %s with %q: got %q, want %q", c.goos, c.environ, got, c.want)
		}
	}
}

func newCache(t *testing.T) Cache { return Cache(filepath.Join(t.TempDir(), "made", "providers")) }

func TestDamagedEntryIsAMiss(t *testing.T) {
	key, other := KeyOf("a"), KeyOf("b")
	for name, damage := range map[string]func(path string) error{
		"missing":   os.Remove,
		"no folder": func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
		"empty":     func(path string) error { return os.Truncate(path, 0) },
		"cut short": func(path string) error { return os.Truncate(path, 6) },
		"longer":    func(path string) error { return os.Truncate(path, 100) },
		"huge":      func(path string) error { return os.Truncate(path, maxEntry+1) },
		"zeroed":    func(path string) error { return os.WriteFile(path, make([]byte, 8), 0o600) },
		"another's": func(path string) error { return os.Rename(filepath.Join(filepath.Dir(path), string(other)), path) },
	} {
		dir := newCache(t).Folder(key)
		Write(dir, key, []byte("data"))
		Write(dir, other, []byte("more"))
		must(t, damage(filepath.Join(dir, string(key))))
		if data, ok := Read(dir, key); ok {
			t.Errorf("%s: read %q", name, data)
		}
		Write(dir, key, []byte("anew"))
		if data, ok := Read(dir, key); !ok || string(data) != "anew" {
			t.Errorf("%s: after another Write, read %q, %v", name, data, ok)
		}
	}
}

func TestWriteThatFailsLeavesNothing(t *testing.T) {
	key := KeyOf("a")
	dir := newCache(t).Folder(key)
	must(t, os.MkdirAll(filepath.Join(dir, string(key), "in the way"), 0o700))
	Write(dir, key, []byte("data"))
	entries, _ := os.ReadDir(dir)
	if _, ok := Read(dir, key); ok || len(entries) != 1 {
		t.Errorf("Read gives %v, and the folder holds %v", ok, entries)
	}
}

func TestReadOnlyCacheIsStillRead(t *testing.T) {
	if os.Geteuid() <= 0 {
		t.Skip("permissions bind neither root nor Windows")
	}
	c, key := newCache(t), KeyOf("a")
	dir := c.Folder(key)
	Write(dir, key, []byte("old"))
	for _, path := range []string{dir, string(c)} {
		must(t, os.Chmod(path, 0o500))
		t.Cleanup(func() { must(t, os.Chmod(path, 0o700)) })
	}
	Write(dir, key, []byte("new"))
	if data, _ := Read(c.Folder(key), key); string(data) != "old" || c.Folder(KeyOf("b")) != "" {
		t.Errorf("read %q, and a new folder is %q", data, c.Folder(KeyOf("b")))
	}
}

func TestCacheIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there are no modes")
	}
	c, key := newCache(t), KeyOf("a")
	dir := c.Folder(key)
	Write(dir, key, nil)
	entry := filepath.Join(dir, string(key))
	for _, path := range []string{string(c), dir, entry} {
		if info, err := os.Stat(path); err != nil || info.Mode()&0o077 != 0 {
			t.Errorf("%s: %v, %v", path, info.Mode(), err)
		}
	}
	must(t, os.Chmod(entry, 0o666))
	must(t, os.Chmod(string(c), 0o777))
	if _, ok := Read(dir, key); ok || c.Folder(key) != "" {
		t.Error("what others can write to was trusted")
	}
	if Write(dir, key, nil); os.Chown(entry, os.Geteuid()+1, -1) == nil { // Only root can.
		if _, ok := Read(dir, key); ok {
			t.Error("another user's entry was trusted")
		}
	}
}

func TestConcurrentWriters(t *testing.T) {
	c, key := newCache(t), KeyOf("a")
	var writers sync.WaitGroup
	for i := range 4 {
		writers.Go(func() {
			for range 20 {
				dir := c.Folder(key)
				Write(dir, key, bytes.Repeat([]byte{byte(i)}, 1<<15))
				// Windows may refuse to open a file that is being replaced.
				if data, ok := Read(dir, key); ok && bytes.Count(data, data[:1]) != 1<<15 || !ok && runtime.GOOS != "windows" {
					t.Errorf("read %d mixed bytes, %v", len(data), ok)
				}
			}
		})
	}
	writers.Wait()
}

func TestIdleFoldersArePruned(t *testing.T) {
	c := newCache(t)
	idle, used, foreign := c.Folder(KeyOf("idle")), c.Folder(KeyOf("used")), filepath.Join(string(c), "notes")
	must(t, os.Mkdir(foreign, 0o700))
	for _, dir := range []string{idle, used, foreign} {
		must(t, os.Chtimes(dir, time.Time{}, time.Now().Add(-maxIdle-time.Hour)))
	}
	c.Folder(KeyOf("used"))
	c.Folder(KeyOf("new"))
	for dir, want := range map[string]bool{idle: false, used: true, foreign: true} {
		if _, err := os.Stat(dir); (err == nil) != want {
			t.Errorf("%s: %v, want it kept: %v", dir, err, want)
		}
	}
}

func TestFingerprint(t *testing.T) {
	dir, past := t.TempDir(), time.Unix(1e9, 0)
	file := filepath.Join(dir, "docs", "file")
	write := func(path, content string) {
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(content), 0o600))
		must(t, os.Chtimes(path, past, past))
	}
	seen := map[Key]string{}
	for _, step := range []struct {
		name   string
		change func()
	}{
		{"first", func() { write(file, "one") }},
		{"same size and time of modification", func() { write(file, "two") }},
		{"replaced", func() { write(file+".new", "two"); must(t, os.Rename(file+".new", file)) }},
		{"added", func() { write(file+".2", "") }},
		{"removed", func() { must(t, os.Remove(file)) }},
	} {
		step.change()
		for Fingerprint(dir) == "" {
			time.Sleep(5 * time.Millisecond)
		}
		key := Fingerprint(dir)
		if earlier, ok := seen[key]; ok || key != Fingerprint(dir) {
			t.Errorf("%s: the key is unsteady, or that of %q", step.name, earlier)
		}
		seen[key] = step.name
	}

	id, err := identify(file + ".2")
	must(t, err)
	if fingerprint(dir, id.changed.Add(time.Millisecond)) != "" || Fingerprint(file) != "" {
		t.Error("a file that was just written, or is missing, has a key")
	}
}

// Package cache keeps what is costly to learn about a provider's package from
// one run to the next: its hash, its schemas and its unpacked archive.
//
// Nothing in the cache is secret, and nothing depends on it. Whatever is
// missing, damaged or open to other users counts as a miss, and a write that
// fails is dropped.
package cache

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

// Variable names the environment variable that moves the cache, or turns it off.
const Variable = "TFLEASE_CACHE_DIR"

const (
	// maxIdle is how long a package's folder is kept after its last use.
	maxIdle = 30 * 24 * time.Hour

	// maxEntry is far beyond the schemas of any real provider.
	maxEntry = 256 << 20
)

// A Cache is a folder that holds one folder for each package. The empty Cache
// is turned off.
type Cache string

// Locate returns the user's cache on the system goos, without making it. It
// follows [os.UserCacheDir], which cannot be given an environment.
func Locate(getenv func(string) string, goos string) Cache {
	dir := getenv(Variable)
	if dir == "" {
		dir = userDir(getenv, goos)
	}
	if dir == "" || dir == "off" {
		return ""
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return ""
	}
	// Only this subfolder is ever pruned, whatever else the user keeps in dir.
	return Cache(filepath.Join(dir, "providers"))
}

func userDir(getenv func(string) string, goos string) string {
	base, below := getenv("HOME"), ".cache"
	switch xdg := getenv("XDG_CACHE_HOME"); {
	case goos == "windows":
		base, below = cmp.Or(getenv("LocalAppData"), getenv("LOCALAPPDATA")), ""
	case goos == "darwin":
		below = "Library/Caches"
	case filepath.IsAbs(xdg):
		return filepath.Join(xdg, "tflease")
	}
	// A service's home may not exist, and under sudo it may be another user's.
	if info, err := os.Stat(base); err != nil || !isOwn(info) {
		return ""
	}
	return filepath.Join(base, below, "tflease")
}

// Folder returns the folder for a key, and makes it if need be. It returns ""
// if the key is empty or the cache cannot be used.
func (c Cache) Folder(key Key) string {
	if c == "" || key == "" || os.MkdirAll(string(c), 0o700) != nil {
		return ""
	}
	if info, err := os.Stat(string(c)); err != nil || !isPrivate(info) {
		return ""
	}
	dir := filepath.Join(string(c), string(key))
	if os.Mkdir(dir, 0o700) == nil {
		c.prune()
	}
	info, err := os.Stat(dir)
	if err != nil || !info.IsDir() {
		return ""
	}
	if now := time.Now(); now.Sub(info.ModTime()) > 24*time.Hour {
		_ = os.Chtimes(dir, now, now) // A folder that we cannot touch, we cannot prune either.
	}
	return dir
}

var keySyntax = regexp.MustCompile(`^[0-9a-f]{32}$`)

// prune removes the folders that have not been used for maxIdle.
func (c Cache) prune() {
	entries, _ := os.ReadDir(string(c))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && keySyntax.MatchString(entry.Name()) && time.Since(info.ModTime()) > maxIdle {
			_ = os.RemoveAll(filepath.Join(string(c), entry.Name()))
		}
	}
}

// Read returns what [Write] put in dir under key, if it is still intact and
// only this user could have written it.
func Read(dir string, key Key) (data []byte, ok bool) {
	if dir == "" || key == "" {
		return nil, false
	}
	path := filepath.Join(dir, string(key))
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() { // Opening a pipe would block.
		return nil, false
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, false
	}
	defer file.Close() //nolint:errcheck // only read from
	info, err := file.Stat()
	if err != nil || !isPrivate(info) || info.Size() < crc32.Size || info.Size() > maxEntry {
		return nil, false
	}
	content := make([]byte, info.Size())
	if _, err := io.ReadFull(file, content); err != nil {
		return nil, false
	}
	data = content[crc32.Size:]
	return data, binary.BigEndian.Uint32(content) == checksum(key, data)
}

// Write stores data in dir under key. A concurrent reader sees all of it or none.
func Write(dir string, key Key, data []byte) {
	if dir == "" || key == "" || os.MkdirAll(dir, 0o700) != nil {
		return
	}
	file, err := os.CreateTemp(dir, "partial-")
	if err != nil {
		return
	}
	// There is no Sync: the checksum catches what a power failure leaves.
	_, headErr := file.Write(binary.BigEndian.AppendUint32(nil, checksum(key, data)))
	_, bodyErr := file.Write(data)
	if cmp.Or(headErr, bodyErr, file.Close()) != nil || os.Rename(file.Name(), filepath.Join(dir, string(key))) != nil {
		_ = os.Remove(file.Name())
	}
}

// checksum covers the key too, so that one entry cannot pass for another.
func checksum(key Key, data []byte) uint32 {
	table := crc32.MakeTable(crc32.Castagnoli)
	return crc32.Update(crc32.Checksum([]byte(key), table), table, data)
}

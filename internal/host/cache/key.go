package cache

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"
)

// A Key names something in the cache. Nothing is stored under the empty Key.
type Key string

// KeyOf returns the key for some text.
func KeyOf(text string) Key {
	sum := sha256.Sum256([]byte(text))
	return Key(hex.EncodeToString(sum[:16]))
}

// For returns the key of one fact about what k stands for. The fact's name
// must change whenever its format does.
func (k Key) For(fact string) Key {
	if k == "" {
		return ""
	}
	return KeyOf(string(k) + fact)
}

// An identity is what the file system says of a file without reading it.
type identity struct {
	device, inode     uint64
	size              int64
	modified, changed time.Time
}

// Fingerprint returns a key that changes whenever the file at path, or any file
// below the folder at path, could have. It is empty if that cannot be promised:
// a file is unreadable, or so new that another write could get the same time.
func Fingerprint(path string) Key { return fingerprint(path, time.Now()) }

func fingerprint(root string, now time.Time) Key {
	var text []byte
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		id, err := identify(path)
		if err != nil {
			return err
		}
		if now.Sub(id.changed) < clockStep(id.changed) {
			return fs.ErrInvalid
		}
		text = fmt.Appendf(text, "%q %d %d %d %d %d\n", path, id.device, id.inode, id.size, id.modified.UnixNano(), id.changed.UnixNano())
		return nil
	})
	if err != nil || text == nil {
		return ""
	}
	return KeyOf(string(text))
}

// clockStep is the longest that a file system which gave the time t may go on
// giving it. Most follow the kernel's tick; FAT counts in steps of two seconds.
func clockStep(t time.Time) time.Duration {
	if t.Nanosecond() == 0 {
		return 2 * time.Second
	}
	return 20 * time.Millisecond
}

//go:build unix

package cache

import (
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// identify follows a symbolic link.
func identify(path string) (identity, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return identity{
		device:   uint64(stat.Dev), //nolint:unconvert // The type differs between systems.
		inode:    stat.Ino,
		size:     stat.Size,
		modified: time.Unix(stat.Mtim.Unix()),
		changed:  time.Unix(stat.Ctim.Unix()),
	}, err
}

func isOwn(info fs.FileInfo) bool {
	return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// isPrivate reports whether no other user can use the file. One who could write
// to the cache could make a changed package pass the lock file's check.
func isPrivate(info fs.FileInfo) bool { return isOwn(info) && info.Mode().Perm()&0o077 == 0 }

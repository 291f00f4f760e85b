//go:build unix

package secretdir

import (
	"io/fs"
	"os"
	"syscall"
)

const (
	hasSymlinks = true

	shared    = syscall.LOCK_SH
	exclusive = syscall.LOCK_EX
)

// lock takes a lock that the system drops when this process ends. Unlike a
// process ID, it means the same in every container that shares the folder.
func lock(dir string, kind int) (unlock func(), err error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() }
	if err := syscall.Flock(int(file.Fd()), kind|syscall.LOCK_NB); err != nil {
		unlock()
		return nil, &fs.PathError{Op: "lock", Path: dir, Err: err}
	}
	return unlock, nil
}

func ours(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

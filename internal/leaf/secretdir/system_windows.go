package secretdir

import "io/fs"

// On Windows a symbolic link needs a privilege, so files switch one by one. A
// folder cannot be locked, so none is ever swept.
const (
	hasSymlinks = false

	shared, exclusive = 0, 1
)

func lock(string, int) (unlock func(), err error) { return func() {}, nil }

func ours(fs.FileInfo) bool { return false }

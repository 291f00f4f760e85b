package cache

import (
	"io/fs"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// identify follows a symbolic link.
func identify(path string) (identity, error) {
	file, err := os.Open(path)
	if err != nil {
		return identity{}, err
	}
	defer file.Close() //nolint:errcheck // only read from
	handle := windows.Handle(file.Fd())
	var info windows.ByHandleFileInformation
	if err := windows.GetFileInformationByHandle(handle, &info); err != nil {
		return identity{}, err
	}
	// Only FILE_BASIC_INFO has the time of the last change.
	var basic struct {
		_       [3]uint64
		changed windows.Filetime
		_       uint64
	}
	err = windows.GetFileInformationByHandleEx(handle, windows.FileBasicInfo, (*byte)(unsafe.Pointer(&basic)), uint32(unsafe.Sizeof(basic)))
	return identity{
		device:   uint64(info.VolumeSerialNumber),
		inode:    uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow),
		size:     int64(info.FileSizeHigh)<<32 | int64(info.FileSizeLow),
		modified: time.Unix(0, info.LastWriteTime.Nanoseconds()),
		changed:  time.Unix(0, basic.changed.Nanoseconds()),
	}, err
}

// On Windows the cache inherits the access list of the user's profile.
func isOwn(fs.FileInfo) bool     { return true }
func isPrivate(fs.FileInfo) bool { return true }
